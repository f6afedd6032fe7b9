"""The job that Cytomine launches: its status, its progress and its end."""

import signal
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from textwrap import shorten
from typing import Any

from msgspec import Struct, json

from allred.cytomine.actions.batch import Batch, Outcome, on_stop_signals
from allred.cytomine.form import Form, Launch
from allred.cytomine.publish.attachments import rescue_files
from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.faults import Refused
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image, User
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError, unexpected

RUNNING, SUCCESS, FAILED = 2, 3, 4
_COMMENT_CHARACTERS = 250
_PROGRESS_EVERY_S = 3.0
_STOPPED = (
    "The job was stopped before it finished, perhaps by a time limit. Launch it again, with fewer images."
)


class _Stopped(BaseException):
    pass


class _Keys(Struct, rename="camel"):
    public_key: str
    private_key: str


class _JobFileReply(Struct):
    jobdata: dict[str, Any]


class Job:
    def __init__(self, gateway: Gateway, job: int) -> None:
        self.gateway = gateway
        self._path = f"job/{job}.json"
        # A PUT replaces the whole job, so every field must go back.
        self._fields = gateway.get(self._path, dict[str, Any])
        self._last_progress = -_PROGRESS_EVERY_S
        self._percent = 0

    def start(self) -> None:
        self.gateway.retried(partial(self._put, self.gateway, RUNNING, "Starting"))

    def progress(self, share: float, step: str) -> None:
        self._percent = int(100 * share)
        if time.monotonic() - self._last_progress >= _PROGRESS_EVERY_S:
            with suppress(AllredError):  # a lost update is not worth a retry
                self._put(self.gateway, RUNNING, step)
            self._last_progress = time.monotonic()

    def report(self, outcome: Outcome) -> None:
        print(outcome.text(), flush=True)

    def rescue(self, image: Image, files: Mapping[str, bytes]) -> str:
        print(on_this_machine := rescue_files(image.id, files), flush=True)
        try:
            self.keep("Unpublished result", {f"{image.id}-{name}": file for name, file in files.items()})
        except AllredError:
            return on_this_machine
        return "The result is among this job's files."

    def keep(self, kind: str, files: Mapping[str, bytes]) -> None:
        """Store files with the job itself, which no project setting forbids."""
        gateway = self.gateway.twin()
        for name, content in files.items():
            body = {"job": self._fields["id"], "key": kind, "filename": name}
            reply = gateway.retried(partial(gateway.send, "POST", "jobdata.json", _JobFileReply, body))
            path = f"jobdata/{reply.jobdata['id']}/upload"
            gateway.retried(partial(gateway.send, "POST", path, object, file=(name, content)))

    def stop(self, *_: object) -> None:
        """Fail the job at once: the kill that follows may not wait for the tiles being read."""
        self.gateway.stop()
        self.end(FAILED, _STOPPED, attempts=1)
        raise _Stopped

    def end(self, status: int, comment: str, attempts: int | None = None) -> None:
        gateway = self.gateway.twin(attempts)  # a signal may have interrupted the other's connection
        try:
            gateway.retried(partial(self._put, gateway, status, comment))
        except AllredError as error:
            print(f"The job's status could not be set. {error}", flush=True)

    def _put(self, gateway: Gateway, status: int, comment: str) -> None:
        comment = shorten(
            gateway.credentials.scrubbed(comment), _COMMENT_CHARACTERS, placeholder=" (see the log)"
        )
        percent = 100 if status == SUCCESS else self._percent
        fields = self._fields | {"status": status, "progress": percent, "statusComment": comment}
        gateway.send("PUT", self._path, object, fields)


def main(arguments: Sequence[str]) -> int:
    try:
        launch = Launch(arguments)
        gateway, user = _signed_in_as_job(launch)
        job = Job(gateway, user.job or 0)
    except AllredError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    with on_stop_signals(signal.SIG_IGN):
        try:
            with on_stop_signals(job.stop):
                status, comment = _worked(job, launch, user)
        except _Stopped:
            status, comment = FAILED, _STOPPED
        job.end(status, comment)
    print(f"{'Done' if status == SUCCESS else 'Failed'}. {comment}", flush=True)
    return int(status != SUCCESS)


def _worked(job: Job, launch: Launch, user: User) -> tuple[int, str]:
    try:
        job.start()
        form = launch.form()
        batch = Batch(Workspace.open(job.gateway, user, form.request()), job)
        _act(form, batch, job)
    except AllredError as error:
        return FAILED, str(error)
    except Exception as error:
        print(launch.credentials.scrubbed(job.gateway.credentials.scrubbed(traceback.format_exc())))
        return FAILED, unexpected(error)
    return _verdict(batch.outcomes)


def _act(form: Form, batch: Batch, job: Job) -> None:
    # Imported as needed: only the review's steps need SciPy and the table readers.
    if form.rescore:
        from allred.cytomine.actions.rescore import rescore

        rescore(batch)
    elif form.compare:
        from allred.cytomine.actions.compare import compare
        from allred.evaluation.text import comparison_text

        if figures := compare(batch):
            print(text := comparison_text(figures), flush=True)
            files = {"comparison.txt": text.encode(), "comparison.json": json.format(json.encode(figures))}
            job.keep("Comparison", files)
    elif form.validate:
        from allred.cytomine.actions.validate import validate
        from allred.evaluation.validation_files import validation_text

        validation, files = validate(batch)
        job.keep("Validation", files)
        said = f"validation.html is among this job's files.\n{validation_text(validation)}"
        batch.add(Outcome("Validation", said))
    else:
        from allred.cytomine.actions.score import score

        score(batch)


def _verdict(outcomes: Sequence[Outcome]) -> tuple[int, str]:
    failures = [outcome for outcome in outcomes if outcome.has_failed]
    shown = " ".join(f"{outcome.name}: {outcome.message}" for outcome in failures or outcomes)
    if failures:
        return FAILED, f"{len(failures)} of {len(outcomes)} images failed. " * (len(outcomes) > 1) + shown
    notes = dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
    return SUCCESS, " ".join(
        [shown if len(outcomes) == 1 else f"All {len(outcomes)} images are done.", *notes]
    )


def _signed_in_as_job(launch: Launch) -> tuple[Gateway, User]:
    """The router passes a job's keys. With a person's, the job is created first."""
    gateway = Gateway(launch.credentials)
    user = gateway.sign_in(User)
    if user.job:
        return gateway, user
    form = launch.form()
    try:
        body = {"project": form.cytomine_id_project, "software": form.cytomine_id_software}
        job = gateway.send("POST", "job.json", dict[str, Any], body)["job"]
    except Refused as refusal:
        raise AllredError(f"{refusal} On a server without jobs, use `allred cytomine score`.") from None
    keys = gateway.get(f"user/{job['userJob']}.json", _Keys)
    gateway = Gateway(Credentials(launch.credentials.host, keys.public_key, keys.private_key))
    return gateway, gateway.sign_in(User)
