// The viewer and its controls. Nothing here changes what is printed.

const CLOSE_ZOOM = 1;
const ZOOM_STEP = 1 / 8;
const SNAP_PX = 14;
const map = L.map("map", {
  crs: L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) }),
  maxZoom: 3,
  minZoom: -20,
  zoomSnap: ZOOM_STEP,
  maxBounds: everything.pad(0.25),
  attributionControl: false,
  doubleClickZoom: false,
  scrollWheelZoom: false, // until it is clicked, so that the page can be scrolled past it
  fadeAnimation: false,
  zoomAnimation: !matchMedia("(prefers-reduced-motion)").matches,
});
const frame = map.getContainer();
const dots = new Dots();
const cursor = L.circleMarker(at(0, 0), { radius: 24, className: "outline cursor", interactive: false });
const detail = scene.layers.at(-1)?.tiles ?? {};
const links = JSON.parse(one("#links").textContent);
let opener = null;
let positive = null;

function fit() {
  const { x, y } = map.getSize();
  if (x && y) map.setMinZoom(Math.min(CLOSE_ZOOM, ZOOM_STEP * Math.floor(Math.log2(Math.min(x / width, y / height)) / ZOOM_STEP)));
}

function show(centre, zoom) {
  cursor.remove();
  positive = null;
  map.setView(centre, zoom, { animate: false });
}

const showWhole = () => show(everything.getCenter(), -Infinity);
const showClose = (centre) => show(centre, Math.max(map.getZoom(), CLOSE_ZOOM));

function showNucleus(x, y) {
  showClose(at(x, y));
  cursor.setLatLng(at(x, y)).addTo(map);
  const index = positives.findIndex((nucleus) => Math.hypot(nucleus[0] - x, nucleus[1] - y) < 1);
  positive = index < 0 ? null : index;
  describe();
}

function pick({ lng: x, lat: y }) {
  const distance = (nucleus) => Math.hypot(nucleus[0] - x, nucleus[1] - y) * 2 ** map.getZoom();
  const [near] = positives.filter((nucleus) => distance(nucleus) < SNAP_PX).sort((a, b) => distance(a) - distance(b));
  if (near && map.hasLayer(dots)) showNucleus(...near);
  else if (map.getZoom() < CLOSE_ZOOM) showClose(at(x, y));
}

function describe() {
  const bounds = map.getBounds();
  const box = [bounds.getWest(), bounds.getSouth(), bounds.getEast(), bounds.getNorth()];
  const { lng: x, lat: y } = positive === null ? map.getCenter() : cursor.getLatLng();
  const onSlide = [x, y].map((position, axis) => Math.round((position + scene.corner[axis]) * scene.step[axis]));
  const told = positive === null ? [] : [`Positive ${positive + 1} of ${positives.length}: ${scene.marks[positives[positive][2]].name.toLowerCase()}.`];
  told.push(`Centre at ${onSlide.join(", ")}.`);
  if (Math.round(map.getZoom()) >= DOTS_FROM_ZOOM) {
    if (tilesIn(...box).some(([column, row]) => scene.dots.thinned.includes(row * columns + column))) {
      told.push("Not every dot here fits in the file.");
    } else if (scene.isScored) {
      let [stained, tumor] = [0, 0];
      forNucleiIn(box, (x, y, mark) => { stained += isPositive(mark); tumor += isTumor(mark); });
      told.push(tumor ? `In view, ${stained} of ${tumor} tumour nuclei were called positive.` : "Nothing in view was counted as tumour.");
    }
    if (scene.layers.length && !scene.isComplete && !detail[tilesIn(x, y, x, y)[0]]) told.push("This place is kept at reduced detail.");
  } else if (map.hasLayer(dots)) told.push("Zoom in to see the dots.");
  one("#here").textContent = told.join(" ");

  const least = Math.max(width, height) / 50;
  const [left, top] = [Math.max(Math.min(box[0], x - least), 0), Math.max(Math.min(box[1], y - least), 0)];
  const [right, bottom] = [Math.min(Math.max(box[2], x + least), width), Math.min(Math.max(box[3], y + least), height)];
  const sight = { x: left, y: top, width: right - left, height: bottom - top };
  for (const rectangle of all(".sight")) {
    for (const [name, value] of Object.entries(sight)) rectangle.setAttribute(name, Math.max(value, 0));
  }
  if (/^https?:/i.test(links?.image)) Object.assign(one("#elsewhere"), { href: linkTo(...onSlide), hidden: false });
}

// Cytomine can be centred only on an annotation, so take the one whose farthest corner is nearest.
function linkTo(x, y) {
  if (map.getZoom() <= map.getMinZoom() || !links.anchors.length) return links.image;
  const reach = ([left, top, right, bottom]) => Math.hypot(Math.max(x - left, right - x), Math.max(y - top, bottom - y));
  return `${links.image}/annotation/${links.anchors.reduce((best, anchor) => (reach(anchor) < reach(best) ? anchor : best))[4]}`;
}

fit();
showWhole();
if (one("#backdrop")) {
  const { width, height, href } = one("#backdrop");
  L.imageOverlay(href.baseVal, [at(0, 0), at(width.baseVal.value, height.baseVal.value)], { pane: "tilePane", zIndex: 0 }).addTo(map);
}
for (const layer of scene.layers) pictureLayer(layer).addTo(map);
const outlines = outlineLayer(all("#outlines path"));
if (scene.layers.length && !scene.isComplete) outlines.addLayer(detailFrames(detail));
// On a declined slide, the area called tumour is shown only with the dots.
const withheld = outlineLayer(all(".definitions defs > path"));

if (scene.pixelUm) {
  const bar = L.DomUtil.create("div", "scale");
  const measure = () => {
    const pixelUm = scene.pixelUm / 2 ** map.getZoom();
    const unit = 10 ** Math.floor(Math.log10(120 * pixelUm));
    const um = unit * ([5, 2].find((step) => step * unit <= 120 * pixelUm) ?? 1);
    bar.style.width = `${um / pixelUm}px`;
    bar.textContent = um < 1000 ? `${um} µm` : `${um / 1000} mm`;
  };
  Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => bar }).addTo(map);
  map.on("zoomend", measure);
  measure();
}

function applySwitches() {
  const [hasDots, hasOutlines] = [one("#all-dots")?.checked ?? false, one("#all-outlines")?.checked ?? true];
  dots.options.hidden = new Set(all("input[data-mark]:not(:checked)").map((input) => input.dataset.mark));
  for (const input of all("input[data-mark]")) input.disabled = !hasDots;
  for (const group of all(".dots, .rings")) group.classList.toggle("off", !hasDots || dots.options.hidden.has(group.dataset.mark));
  for (const group of all(".outlines")) group.classList.toggle("off", !hasOutlines);
  one("#slide").classList.toggle("has-dots", hasDots);
  for (const [layer, isOn] of [[dots, hasDots], [outlines, hasOutlines], [withheld, hasDots && hasOutlines]]) {
    layer.remove();
    if (isOn) layer.addTo(map);
  }
  describe();
}
one(".switches").addEventListener("change", applySwitches);
applySwitches();

map.on("moveend", describe);
map.on("dragstart", () => (positive = null));
map.on("resize", fit);
map.on("click", ({ latlng }) => pick(latlng));
frame.addEventListener("focus", () => map.scrollWheelZoom.enable());
frame.addEventListener("blur", () => map.scrollWheelZoom.disable());
frame.addEventListener("keydown", (event) => {
  if (event.key.startsWith("Arrow")) positive = null;
  const action = { Enter: () => showClose(map.getCenter()), Home: showWhole, Escape: goBack }[event.key];
  if (!action || event.target !== frame) return;
  event.preventDefault();
  action();
});
one("#whole").addEventListener("click", showWhole);

for (const button of all("[data-step]")) {
  button.addEventListener("click", () => {
    const step = Number(button.dataset.step);
    const next = positive === null ? (step > 0 ? 0 : -1) : (positive + step) % positives.length;
    showNucleus(...positives.at(next));
  });
}

for (const button of all("[data-go]")) {
  button.addEventListener("click", () => {
    const [x, y] = button.dataset.go.split(",").map((position) => Number(position) + 0.5);
    if ("nucleus" in button.dataset) showNucleus(x, y);
    else show(at(x, y), CLOSE_ZOOM);
    opener = button;
    one("#back").hidden = false;
    one("#viewer").scrollIntoView({ block: "nearest" });
    frame.focus({ preventScroll: true });
  });
}

function goBack() {
  opener?.focus();
  one("#back").hidden = true;
}
one("#back").addEventListener("click", goBack);

for (const navigator of all(".navigator")) {
  navigator.addEventListener("click", ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(navigator.getScreenCTM().inverse());
    showClose(at(x, y));
    frame.scrollIntoView({ block: "nearest" });
  });
}
