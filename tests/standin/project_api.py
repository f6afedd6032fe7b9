"""Users, jobs, the project, its terms, its images and their pixels."""

import cv2

from allred.slides.slide import Box
from tests.standin.messages import Crash, Refusal, collection, found, route


@route("GET", "user/current.json")
def current_user(store, request):
    fields = user_with_keys(store, request, request.user.id)
    # A role, under the name that a job's launcher has. The oldest servers write it over the launcher too.
    return fields | {"user": True} if store.profile.is_oldest or not request.user.job else fields


@route("GET", "user/#.json")
def user_with_keys(store, request, user):
    user = found(store.users, user)
    fields = {"id": user.id, "username": user.username}
    if user.person is request.user.person:
        fields |= {"publicKey": user.public_key, "privateKey": user.private_key}
    if store.profile.has_algo_field:
        fields["algo"] = bool(user.job)
    return fields | ({"job": user.job["id"], "user": user.launcher.id} if user.job else {})


@route("GET", "project/#/(admin|user).json")
def members(store, request, project, role):
    people = [user for user in store.users.values() if not user.job and (user.is_manager or role == "user")]
    return collection(request, [{"id": user.id, "username": user.username} for user in people])


@route("POST", "job.json")
def add_job(store, request):
    if store.profile.is_java:
        raise Refusal(404, "No such route")
    return {"job": store.add_job(request.user).job}


@route("GET", "job/#.json")
def job(store, request, job):
    return found(store.jobs, job)


@route("PUT", "job/#.json")
def replace_job(store, request, job):
    body = request.json
    if not body.get("project") or not body.get("software") or len(body.get("statusComment") or "") > 255:
        raise Refusal(400, "The job is not valid")
    if not isinstance(body.get("progress", 0), int):
        raise Refusal(400, "The progress is not an integer")
    fields = {"status": 0, "progress": 0, "statusComment": None}
    found(store.jobs, job).update({name: body.get(name, default) for name, default in fields.items()})
    return {"job": store.jobs[job]}


@route("POST", "jobdata.json")
def add_job_file(store, request):
    row = request.json | {"id": next(store.ids)}
    store.job_files[row["id"]] = row
    return {"jobdata": row}


@route("POST", "jobdata/#/upload")
def upload_job_file(store, request, file):
    found(store.job_files, file)["content"] = request.file
    return {"id": file}


@route("GET", "project/#.json")
def project(store, request, project):
    project = found({store.project.id: store.project}, project)
    return {
        "id": project.id,
        "class": store.profile.class_of(project.kind),
        "ontology": project.ontology,
        "isReadOnly": project.is_read_only,
        "isRestricted": project.is_restricted,
        "blindMode": project.is_blind,
    }


@route("GET", "project.json")
def projects(store, request):
    roles = {"currentUserRoles": {"admin": request.user.is_manager}}
    return collection(request, [project(store, request, store.project.id) | roles])


@route("GET", "project/#/defaultlayer.json")
def default_layers(store, request, project):
    return collection(request, store.default_layers)


@route("POST", "project/#/defaultlayer.json")
def add_default_layer(store, request, project):
    store.default_layers.append(request.json)
    return {}


@route("GET", "ontology/#/term.json")
def terms(store, request, ontology):
    rows = list(store.terms.values())
    if not store.has_rights_on_ontology:
        raise Crash
    if not store.profile.is_monorepo:
        return collection(request, rows)
    size, page = int(request.query.get("size", 20)), int(request.query.get("page", 0))
    return {"collection": rows[page * size : (page + 1) * size], "size": len(rows)}


@route("POST", "term.json")
def add_term(store, request):
    body, is_newest = request.json, store.profile.is_monorepo
    if body.get("ontology") != store.project.ontology:
        raise Refusal(400, "No such ontology")
    if not is_newest and not request.user.person.is_manager:
        raise Refusal(403, "You don't have the right to read or modity this resource!")
    if not is_newest and any(term["name"] == body["name"] for term in store.terms.values()):
        raise Refusal(409, "Term already exist!")
    return {"data" if is_newest else "term": store.terms[store.add_term(body["name"], body["color"])]}


@route("GET", "project/#/imageinstance.json")
def images(store, request, project):
    return collection(request, [image(store, request, each) for each in store.images])


@route("GET", "imageinstance/#.json")
def image(store, request, image):
    image = found(store.images, image)
    x_um, stated = image.pixel_size_um, image.slide.pixel_size
    y_um = stated.y_um if stated and stated.x_um == x_um else x_um
    sizes = (
        {"resolution": x_um} if store.profile.is_oldest else {"physicalSizeX": x_um, "physicalSizeY": y_um}
    )
    return {
        "id": image.id,
        "class": store.profile.class_of(image.kind),
        "project": store.project.id,
        "user": image.user.id,
        "width": image.slide.width_px,
        "height": image.slide.height_px,
        # A manager is told the name even in a blinded project.
        "instanceFilename": image.name,
        "baseImage": image.base_image,
        "reviewed": image.is_validated,
        **sizes,
    }


@route("GET", "imageinstance/#/window-#-#-#-#.png")
def window(store, request, image, x, y, width, height):
    slide = found(store.images, image).slide
    asked = Box(x, y, x + width, y + height)
    box = asked.overlap(Box(0, 0, slide.width_px, slide.height_px))
    is_strict = store.profile.is_java or store.profile.is_oldest
    if (
        box.is_empty
        or (is_strict and box != asked)
        or (store.profile.is_java and max(width, height) > 10_000)
    ):
        raise Refusal(400, "Bad region")
    pixels = slide.read(box, 1)
    excess = max(box.width, box.height) / 12_000
    return png(cv2.resize(pixels, None, fx=1 / excess, fy=1 / excess) if excess > 1 else pixels)


@route("GET", "(imageinstance|abstractimage)/#/(thumb|preview).png")
def thumb(store, request, kind, image, name):
    if store.profile.thumbnail_needs_login and name == "thumb":
        raise Crash
    if kind == "abstractimage":
        images = {each.base_image: each for each in store.images.values()}
    else:
        images = {} if store.profile.is_oldest else store.images
    return png(found(images, image).slide.overview(int(request.query.get("maxSize", 512))))


def png(pixels):
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
