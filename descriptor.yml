$schema: https://raw.githubusercontent.com/cytomine/cytomine/refs/heads/main/app-engine/src/main/resources/schemas/tasks/task.v0.json
name: Allred
name_short: allred
namespace: allred.score
version: 0.3.0
description: >-
  Finds and grades the tumour nuclei of an ER- or PR-stained breast slide, and gives the Allred score
  and a dot on each nucleus. For research use; not a medical device.

# The schema demands a person. Put your site's contact here.
authors:
  - first_name: Allred
    last_name: project
    organization: The allred project
    email: allred@example.org
    is_contact: true

configuration:
  input_folder: /inputs
  output_folder: /outputs
  image:
    file: /allred.score-0.3.0.tar
  resources:
    ram: 4Gi
    cpus: 2
    gpus: 0
    internet: false

# The form sorts these by key. No text in this file may be longer than 255 characters.
inputs:
  image:
    display_name: Image
    description: The slide that is open in the viewer; or, to save copying it, the tumour outline.
    type:
      id: image
  include:
    display_name: Tumour outline
    description: The annotation to score.
    optional: true
    type:
      id: geometry
  leave_out:
    display_name: Outline to leave out
    description: An annotation whose nuclei are not counted, such as carcinoma in situ or a fold.
    optional: true
    type:
      id: geometry
  marked_control:
    display_name: Control outline
    description: Normal glands or an on-slide control. They are judged stained or unstained, and not counted.
    optional: true
    type:
      id: geometry
  marker:
    display_name: Marker
    description: The receptor that was stained.
    default: ER
    type:
      id: enumeration
      values: [ER, PR]
  pixel_size_um:
    display_name: Pixel size (µm)
    description: Leave 0 unless a run asks for it; then copy the image's resolution, to at most four decimals
    optional: true
    default: 0
    type:
      id: number
      geq: 0

# A file here would hide every result. In cluster mode an array, or a key that begins another, loses the run.
# The figures are text, because every output needs a value and no number may stand for "no score".
outputs:
  allred_score:
    display_name: Allred score
    description: The total, then proportion + intensity; or "No score".
    type:
      id: string
  status:
    display_name: Receptor status
    description: Indeterminate and Failed have no score; the cautions say why.
    type:
      id: enumeration
      values: [Negative, Low positive, Positive, Indeterminate, Failed]
  percent_positive:
    display_name: Percent positive
    description: The share of tumour nuclei that are stained; or "No score".
    type:
      id: string
  h_score:
    display_name: H-score
    description: From 0 to 300; or "No score".
    type:
      id: string
  cell_counts:
    display_name: Cell counts
    description: Tumour nuclei that are negative, weak, moderate and strong.
    type:
      id: string
  cautions_1:
    display_name: Cautions
    description: What to know before using the score, or why there is none.
    type:
      id: string
  cautions_2:
    display_name: Cautions, part 2
    description: Those that did not fit in the part before.
    type:
      id: string
  cautions_3:
    display_name: Cautions, part 3
    description: Those that did not fit in the part before.
    type:
      id: string
  dots:
    display_name: Dots
    description: A point on each tumour nucleus, whatever its grade.
    dependencies:
      derived_from: inputs/image
    type:
      id: geometry
