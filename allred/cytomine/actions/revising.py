"""Analysing a scored image again, for the examples, leave-outs and controls that people have drawn since."""

from dataclasses import replace
from functools import cache

from msgspec import structs

from allred.cytomine.actions.batch import Batch
from allred.cytomine.actions.drawn_regions import RegionTerms
from allred.cytomine.actions.edits import Edits
from allred.cytomine.actions.models import model_of
from allred.cytomine.actions.task import Task
from allred.cytomine.ontology import Ontology
from allred.cytomine.publish.attachments import result_files
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.dots import within
from allred.cytomine.publish.publishing import Publication
from allred.regions.areas import Role
from allred.regions.roles import Vocabulary
from allred.result import Result
from allred.review import reanalysis


class Revision:
    """The tumour outlines stay those of the run. The others are read as they are now."""

    def __init__(self, board: Board, ontology: Ontology, edits: Edits) -> None:
        self._board, self._ontology, self._edits = board, ontology, edits
        workspace, published = board.workspace, edits.published
        given = reanalysis.given_outlines(edits.automatic)
        self._recorded = {published.region_annotations[region.name]: region for region in given}
        self.regions = {key: each for key, each in self._recorded.items() if each.role is Role.INCLUDE}
        """By annotation."""
        request = workspace.request
        self._meanings = tuple(dict.fromkeys((*published.meanings, *request.settings.meanings)))
        named = RegionTerms.by_name(
            ontology, frozenset(self.regions), Vocabulary(self._meanings, request.wording.meanings)
        )
        choices = {Role.EXCLUDE: request.exclude_term, Role.CONTROL: request.control_term}
        picked = {term: role for role, choice in choices.items() if (term := ontology.picked(choice))}
        self._roles = {**picked, **named.roles} | (published.region_terms or {}) | picked
        self.notes = list(named.contradictions(board.drawn)) if request.reads_all_layers else []
        others = {term: role for term, role in self._roles.items() if role is not Role.INCLUDE}
        self._add_others(replace(named, roles=others))
        self.changes = reanalysis.revision(given, list(self.regions.values()))
        """In words; empty if there are none."""

    def analysed(self, batch: Batch) -> Result:
        workspace, image, automatic = self._board.workspace, self._board.image, self._edits.automatic
        run, slide = automatic.run, workspace.slide(image)
        is_found, model = model_of(workspace, run)
        if not is_found:
            lack = (
                f"That needs the model {run.model_hash}: choose it with {workspace.request.wording.model}, "
                "or score the image again."
            )
            return reanalysis.left_out(automatic, list(self.regions.values()), lack)
        settings = reanalysis.settings_of(run, slide, workers=workspace.request.settings.workers)
        task = Task(image, slide.name, self.regions, settings, model)
        step = f"Analysing {slide.name} again"
        return task.run(slide, lambda done, total: batch.shell.progress(done / total / 2, step)).result

    @property
    def annotations(self) -> dict[str, int]:
        return {region.name: annotation for annotation, region in self.regions.items()}

    def publish(self, batch: Batch, result: Result) -> None:
        """As a rerun would, so the dots follow and people's edits stay."""
        workspace, edits, published = self._board.workspace, self._edits, self._edits.published
        board = Board(workspace, self._board.image)
        run = structs.replace(
            published,
            label=batch.label_of(result.run),
            user=board.user,
            is_job=bool(workspace.user.job),
            region_annotations=self.annotations,
            region_terms=self._roles,
            meanings=self._meanings,
        )
        publication = Publication(board, result, run, self._ontology.tumor_outline_term())
        if published.user != board.user:
            publication.inherited = edits.in_layer()
            self.notes.append(
                "The dots are now in this run's layer. Those of the earlier layer are outdated."
            )
        # The corrected report replaces this one at once, so it goes without pictures.
        publication.store(
            cache(lambda: result_files(result, None)),
            lambda share: batch.shell.progress((1 + share) / 2, "Storing the dots"),
        )

    def _add_others(self, terms: RegionTerms) -> None:
        board, edits = self._board, self._edits
        now = terms.to_score(board.drawn, board.reviewed)
        with_terms = {each.id for each in (*board.drawn, *board.reviewed) if each.terms}
        if edits.published.region_terms is None:  # an older ledger does not say which terms were chosen
            now |= {key: old for key, old in self._recorded.items() if key in with_terms}
        for key, region in now.items():
            old = self._recorded.get(key)
            if region.role is Role.INCLUDE or key in self.regions:
                continue
            if old and not reanalysis.lacking([old], [region]):
                self.regions[key] = old
            elif (
                old or region.role is not Role.EXCLUDE or within([region.geometry], edits.result.cells).any()
            ):
                self.regions[key] = region
