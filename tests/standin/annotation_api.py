"""Listing, adding and deleting annotations."""

import shapely

from tests.standin.messages import Crash, Refusal, Reply, collection, found, require_may_write, route


@route("GET", "annotation.json")
def search(store, request):
    query = request.query
    image = found(store.images, int(query["image"])) if "image" in query else None
    if image is None and int(query.get("project", 0)) != store.project.id:
        raise Refusal(400, "There is no project filter")
    user = found(store.users, int(query["user"])) if "user" in query else None
    if query.get("reviewed") == "true":
        kinds = {"ontology.ReviewedAnnotation"}
    elif query.get("includeAlgo") == "true" or (user and user.job):
        kinds = {"ontology.AlgoAnnotation", "ontology.UserAnnotation"}
    else:
        kinds = {"ontology.UserAnnotation"}
    rows = [a for a in store.annotations.values() if image in (None, a.image) and a.kind in kinds]
    if "terms" in query:
        terms = {found(store.terms, int(term))["id"] for term in query["terms"].split(",")}
        rows = [each for each in rows if terms.intersection(each.terms)]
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
            "reviewed": "true" if annotation.parent else annotation in accepted,
        }
        if annotation.parent:
            row |= {"parentIdent": annotation.parent.id, "reviewUser": annotation.reviewer.id}
    if "showWKT" in groups:
        row["location"] = annotation.location.wkt
    if "showTerm" in groups:
        row["term"] = annotation.terms
        row["userByTerm"] = [
            {"term": term, "id": links[0][0], "user": [user.id for _, user in links]}
            for term, links in store.links_of(annotation).items()
        ]
    return row


@route("GET", "annotation/#.json")
def one(store, request, annotation):
    each = found(store.annotations, annotation)
    kind = store.profile.class_of(each.kind)
    return {"id": annotation, "class": kind, "location": each.location.wkt, "term": each.terms}


@route("POST", "annotation.json")
def add(store, request):
    items, ids, errors = request.json, [], []
    if isinstance(items, dict):
        return {"annotation": one(store, request, _add_one(store, request.user, items).id)}
    if store.profile.is_monorepo and not (store.has_retrieval_service and all("user" in i for i in items)):
        raise Crash
    for item in items[: int(len(items) * request.stores_share)]:  # an unexpected exception leaves no error
        try:
            ids.append(_add_one(store, request.user, item).id)
        except Refusal as refusal:
            errors.append({"data": item, "message": refusal.text})
    if errors and store.profile.is_java:
        return b"invalid json string"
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
    if location.geom_type == "MultiPoint" and min(right - left, top - bottom) < 1:
        raise Refusal(400, "Annotation dimension not valid")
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


@route("POST", "annotation/#/term/#.json")
def give_term(store, request, annotation, term):
    annotation = found(store.annotations, annotation)
    require_may_write(store, request.user, annotation.user)
    if any(user is request.user for _, user in store.links_of(annotation).get(term, ())):
        raise Refusal(400, "Annotation-Term with annotation already exist")
    store.give(annotation, found(store.terms, term)["id"], request.user)
    return {}


@route("DELETE", "annotation/#/term/#/user/#.json")
def take_term(store, request, annotation, term, user):
    annotation = found(store.annotations, annotation)
    require_may_write(store, request.user, annotation.user)
    links = found(store.links_of(annotation), term)
    links.remove(found({link[1].id: link for link in links}, user))
    annotation.terms = [term for term, links in annotation.links.items() if links]
    store.links_of(annotation)
    return {}
