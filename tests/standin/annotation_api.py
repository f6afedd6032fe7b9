"""Listing, adding and deleting annotations."""

import shapely

from tests.standin.messages import Refusal, Reply, collection, found, require_may_write, route

_BARE_COLUMNS = {"id", "user", "image", "created", "location", "term"}


@route("GET", "annotation.json")
def search(store, request):
    query = request.query
    image = found(store.images, int(query["image"]))
    user = found(store.users, int(query["user"])) if "user" in query else None
    if query.get("reviewed") == "true":
        kinds = {"ontology.ReviewedAnnotation"}
    elif query.get("includeAlgo") == "true" or (user and user.job):
        kinds = {"ontology.AlgoAnnotation", "ontology.UserAnnotation"}
    else:
        kinds = {"ontology.UserAnnotation"}
    rows = [a for a in store.annotations.values() if a.image is image and a.kind in kinds]
    rows = [each for each in reversed(rows) if user in (None, each.user)]
    if "bbox" in query and rows:
        box = shapely.box(*map(float, query["bbox"].split(",")))
        hits = shapely.intersects(box, [each.location for each in rows])
        rows = [each for each, is_hit in zip(rows, hits, strict=True) if is_hit]
    groups = {name for name in query if name.startswith("show")} or {"showMeta", "showTerm"}
    accepted = {each.parent for each in store.annotations.values()}
    page = collection(request, rows)
    return page | {"collection": [_listed(store, each, groups, accepted) for each in page["collection"]]}


def _listed(store, annotation, groups, accepted):
    row = {"id": annotation.id, "class": store.profile.class_of(annotation.kind)}
    if "showMeta" in groups:
        row |= {
            "user": annotation.user.id,
            "image": annotation.image.id,
            "created": 1.7e12 + annotation.id,
            "nbComments": annotation.comments,
            "reviewed": annotation in accepted or bool(annotation.parent),
        }
        if annotation.parent:
            row |= {"parentIdent": annotation.parent.id, "reviewUser": annotation.reviewer.id}
    if "showWKT" in groups:
        row["location"] = annotation.location.wkt
    if "showTerm" in groups:
        row["term"] = annotation.terms
    return {name: row[name] for name in row if name in _BARE_COLUMNS or not store.profile.is_bare}


@route("GET", "annotation/#.json")
def one(store, request, annotation):
    return {"id": annotation, "class": store.profile.class_of(found(store.annotations, annotation).kind)}


@route("POST", "annotation.json")
def add(store, request):
    items, ids, errors = request.json, [], []
    for item in items[: int(len(items) * request.stores_share)]:  # an unexpected exception leaves no error
        try:
            ids.append(_add_one(store, request.user, item).id)
        except Refusal as refusal:
            errors.append({"data": item, "message": refusal.text})
    named = f"{'algo' if request.user.job else 'user'}annotations {','.join(map(str, ids))}"
    if ids and len(ids) == len(items):
        status, body = 200, {"message": f"{named} added"}
    elif ids:
        message = f"Only part of the entries ({named}" + ("" if store.profile.is_java else ") added.")
        status, body = 206, {"success": False, "message": message, "errors": errors}
    else:
        status, body = 400, {"success": False, "message": "No entry saved", "errors": errors}
    return {"status": status, "data": body} if store.profile.is_java else Reply(body, status)


def _add_one(store, user, item):
    require_may_write(store, user, owner=user)
    image, location = found(store.images, item["image"]), shapely.from_wkt(item["location"])
    if store.profile.is_oldest and "project" not in item:
        raise Refusal(400, "Annotation must have a valid project")
    left, bottom, right, top = location.bounds
    if min(left, bottom) < 0 or right > image.slide.width_px or top > image.slide.height_px:
        location &= shapely.box(0, 0, image.slide.width_px, image.slide.height_px)
    if location.is_empty or not location.is_valid or location.geom_type == "MultiLineString":
        raise Refusal(400, "Annotation location is not valid")
    return store.keep(
        image, user, location, [found(store.terms, term)["id"] for term in item.get("term", [])]
    )


@route("DELETE", "annotation/#.json")
def delete(store, request, annotation):
    annotation = found(store.annotations, annotation)
    if annotation.user.job and annotation.user is not request.user:
        raise Refusal(403, "You must be the same user!")
    require_may_write(store, request.user, annotation.user)
    store.erase(annotation)
    return {"annotation": {"id": annotation.id}}
