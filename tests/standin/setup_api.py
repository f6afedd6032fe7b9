"""Setting a project up and taking it down. The stand-in has one project, which these routes hand out."""

import tempfile
from pathlib import Path

from tests.standin.messages import Refusal, collection, found, route

_DEPLOYED = 100


@route("POST", "ontology.json")
def add_ontology(store, request):
    return {"data" if store.profile.is_monorepo else "ontology": {"id": store.project.ontology}}


@route("POST", "project.json")
def add_project(store, request):
    return {"project": {"id": store.project.id}}


@route("PUT", "project/#.json")
def update_project(store, request, project):
    store.project.is_restricted = request.json["isRestricted"]
    return {}


@route("POST", "project/#/user/#.json")
@route("POST", "project/#/user/#/(admin).json")
def add_member(store, request, project, user, role=None):
    found(store.users, user).is_manager = bool(role)
    return {}


@route("GET", "storage.json")
def storages(store, request):
    owner = "userId" if store.profile.is_monorepo else "user"
    return collection(request, [{"id": request.user.id, owner: request.user.id}])


@route("POST", "/upload")
def upload(store, request):
    folder = store.slides.enter_context(tempfile.TemporaryDirectory())
    file = next(store.ids)
    store.uploads[file] = Path(folder, "upload.tif")
    store.uploads[file].write_bytes(request.file)
    return [{"uploadedFile": {"id": file}}]


@route("GET", "uploadedfile/#.json")
@route("GET", "uploadedfile/#/abstractimage.json")
def uploaded(store, request, file):
    found(store.uploads, file)
    return {"id": file, "status": _DEPLOYED}


@route("POST", "imageinstance.json")
def add_image(store, request):
    return {"imageinstance": {"id": store.add_image(found(store.uploads, request.json["baseImage"])).id}}


@route("POST", "imageinstance/#/review.json")
def start_review(store, request, image):
    return {}


@route("POST", "annotation/#/review.json")
def accept(store, request, annotation):
    if not request.user.is_manager:
        raise Refusal(403, "You must be project manager")
    return {"reviewedannotation": {"id": store.accept(found(store.annotations, annotation)).id}}


@route("DELETE", "(?:project|ontology|abstractimage|uploadedfile)/#.json")
def forget(store, request, identity):
    return {}
