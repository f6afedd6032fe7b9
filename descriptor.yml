$schema: https://raw.githubusercontent.com/cytomine/cytomine/refs/heads/main/app-engine/src/main/resources/schemas/tasks/task.v0.json
name: Allred
name_short: allred
namespace: allred.score
version: 0.3.0
description: >-
  Finds and grades the tumour nuclei of an ER- or PR-stained breast slide, and gives the Allred score,
  a report and a dot on each nucleus. For research use; not a medical device.

# The schema demands a person. Put your site's contact here.
authors:
  - first_name: Allred
    last_name: project
    organization: The allred project
    email: allred@example.org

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

# The form sorts these by key. Each scalar has a default, since older engines want a value for every input.
inputs:
  image:
    display_name: Image
    description: >-
      The slide that is open in the viewer, or one annotation on it that outlines the tumour.
      An annotation needs the pixel size, and takes no other outline.
    type:
      id: image
  include:
    display_name: Tumour outline
    description: The annotation to score, when the image is a whole slide.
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
  method:
    display_name: Method
    description: How nuclei are found and graded. The two papers' methods are for comparison.
    default: default
    type:
      id: enumeration
      values: [default, fauzi2022, sarikoc2013]
  pixel_size_um:
    display_name: Pixel size (µm)
    description: >-
      Leave 0 to take the size stated in the slide's file. An annotation states none:
      copy the resolution from the image's details.
    default: 0
    type:
      id: number
      geq: 0
  score_all_nuclei:
    display_name: Count every nucleus as tumour
    description: Count stromal and immune nuclei too.
    default: false
    type:
      id: boolean
  score_all_tissue:
    display_name: Score all tissue
    description: Score a slide with no tumour outline, benign glands and carcinoma in situ included.
    default: false
    type:
      id: boolean
  show_at_most:
    display_name: Most dots
    description: Past this number, dots go to sample fields. Every nucleus is still scored. 0 lifts the limit.
    default: 100000
    type:
      id: integer
      geq: 0
  show_positive_only:
    display_name: Dots on positive nuclei only
    description: The viewer draws every grade in one colour. Tick this to see which nuclei were called positive.
    default: false
    type:
      id: boolean

# The figures are text, because every output needs a value and no number may stand for "no score".
outputs:
  status:
    display_name: Receptor status
    description: Indeterminate and Failed have no score; the flags say why.
    type:
      id: enumeration
      values: [Negative, Low positive, Positive, Indeterminate, Failed]
  allred_score:
    display_name: Allred score
    description: The total, then proportion + intensity; or "No score".
    type:
      id: string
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
  flags:
    display_name: Flags
    description: What to know before using the score, or why there is none.
    type:
      id: array
      subtype:
        id: string
  report_html:
    display_name: Report
    description: The result with pictures, and the dots in their colours. Save it as report.html.
    type:
      id: file
  cells_csv:
    display_name: Cell table
    description: Every nucleus, with its position and grade. Save it as cells.csv.
    type:
      id: file
  result_json:
    display_name: Result
    description: The figures as numbers, and the record of the run. Save it as result.json.
    type:
      id: file
  # Cytomine gives a crop's offset to exactly one output, so the grades are items of one array.
  dots:
    display_name: Dots
    description: >-
      One MultiPoint for each grade: negative, weak, moderate, strong.
      When only sample fields have dots, a fifth item outlines them.
    dependencies:
      derived_from: inputs/image
    type:
      id: array
      subtype:
        id: geometry
