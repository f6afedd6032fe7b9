"""Properties, attached files, tags and descriptions."""

from tests.standin.messages import Crash, Refusal, collection, found, require_may_write, route

DOMAIN = r"domain/([\w.]+)/#"


def _host(store, class_name, ident):
    host = store.annotations.get(ident) or found(store.images | {store.project.id: store.project}, ident)
    if class_name != store.profile.class_of(host.kind):
        raise Refusal(404, f"No class {class_name}")
    return host


def _writable(store, request, fields):
    host = _host(store, fields["domainClassName"], int(fields["domainIdent"]))
    _require_may_write_on(store, request, host)
    return host


def _require_may_write_on(store, request, host):
    if host is not store.project:
        require_may_write(store, request.user, host.user)
    elif not request.user.person.is_manager:
        raise Refusal(403, "You don't have the right to read or modity this resource!")


def _rows(table, host):
    return [row for row in table.values() if row["domainIdent"] == host.id]


def _check_property(store, host, body):
    if store.profile.is_java:
        return
    if not isinstance(body["value"], str) or not body["value"].strip() or len(body["key"]) > 255:
        raise Refusal(400, "The property is not valid")
    if any(
        (row["key"], row["value"]) == (body["key"], body["value"]) for row in _rows(store.properties, host)
    ):
        raise Refusal(409, "Property already exist")


@route("GET", f"{DOMAIN}/property.json")
def properties(store, request, *domain):
    return collection(request, _rows(store.properties, _host(store, *domain)))


@route("POST", f"{DOMAIN}/property.json")
def add_property(store, request, *domain):
    for body in request.json if isinstance(request.json, list) else [request.json]:
        host = _writable(store, request, body)
        _check_property(store, host, body)
        added = store.add_property(host, body["key"], body["value"])
    return {"property": added}


@route("PUT", f"{DOMAIN}/property/#.json")
def update_property(store, request, *path):
    body = request.json
    _check_property(store, _writable(store, request, body), body)
    found(store.properties, body.get("id")).update(key=body["key"], value=body["value"])
    return {"property": store.properties[body["id"]]}


@route("DELETE", f"{DOMAIN}/property/#.json")
def delete_property(store, request, class_name, ident, key):
    _require_may_write_on(store, request, _host(store, class_name, ident))
    found(store.properties, key)
    return {"property": store.properties.pop(key)}


@route("GET", f"{DOMAIN}/attachedfile.json")
def files(store, request, *domain):
    rows = _rows(store.files, _host(store, *domain))
    return collection(request, [{"id": row["id"], "filename": row["filename"]} for row in rows])


@route("POST", "attachedfile.json")
def attach(store, request):
    return store.attach(_writable(store, request, request.query), request.query["filename"], request.file)


@route("GET", "attachedfile/#/download")
def download(store, request, file):
    return found(store.files, file)["content"]


@route("DELETE", "attachedfile/#.json")
def delete_file(store, request, file):
    hosts = store.annotations | store.images | {store.project.id: store.project}
    _require_may_write_on(store, request, hosts[found(store.files, file)["domainIdent"]])
    del store.files[file]
    return {}


@route("GET", f"{DOMAIN}/tag_domain_association.json")
def tags(store, request, *domain):
    if store.profile.is_monorepo:
        raise Crash
    return collection(request, _rows(store.tags, _host(store, *domain)))


@route("GET", f"{DOMAIN}/description.json")
def description(store, request, *domain):
    host = _host(store, *domain)
    reference = {"domainClassName": domain[0], "domainIdent": host.id}
    return {"id": host.id, **reference, "data": found(store.descriptions, host.id)}


@route("POST", f"{DOMAIN}/description.json")
def add_description(store, request, *domain):
    host = _writable(store, request, request.json)
    if host.id in store.descriptions:
        raise Refusal(409, "Description already exist")
    store.descriptions[host.id] = request.json["data"]
    return {"description": {"id": host.id}}


@route("PUT", f"{DOMAIN}/description.json")
def update_description(store, request, *domain):
    host = _writable(store, request, request.json)
    found(store.descriptions, host.id)
    store.descriptions[host.id] = request.json["data"]
    return {"description": {"id": host.id}}


@route("DELETE", f"{DOMAIN}/description.json")
def delete_description(store, request, *domain):
    host = _host(store, *domain)
    _require_may_write_on(store, request, host)
    found(store.descriptions, host.id)
    del store.descriptions[host.id]
    return {}
