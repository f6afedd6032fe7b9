// The slide's tiles, nuclei and outlines as Leaflet layers. At zoom 0, a pixel of the scene is one of the screen.
"use strict";

const scene = JSON.parse(one("#scene").textContent);
const { tilePx } = scene;
const [width, height] = scene.size;
const at = (x, y) => L.latLng(y, x);
const everything = L.latLngBounds(at(0, 0), at(width, height));
const columns = Math.ceil(width / tilePx);
const DOTS_FROM_ZOOM = -2;
const isPositive = (mark) => mark >= 1 && mark <= 3;
const isTumor = (mark) => mark <= 3;

// Three bytes for a nucleus: x and y in its tile, and its mark.
const packed = atob(scene.dots.bytes);
const spans = new Map();
scene.dots.tiles.reduce((start, tile, index) => {
  spans.set(tile, [start, start + 3 * scene.dots.counts[index]]);
  return spans.get(tile)[1];
}, 0);

function tilesIn(left, top, right, bottom) {
  const tiles = [];
  const tileAt = (position, side) => Math.floor(Math.min(Math.max(position, 0), side - 1) / tilePx);
  for (let row = tileAt(top, height); row <= tileAt(bottom, height); row++) {
    for (let column = tileAt(left, width); column <= tileAt(right, width); column++) tiles.push([column, row]);
  }
  return tiles;
}

function forNucleiIn([left, top, right, bottom], visit) {
  for (const [column, row] of tilesIn(left, top, right, bottom)) {
    const [start, end] = spans.get(row * columns + column) ?? [0, 0];
    for (let byte = start; byte < end; byte += 3) {
      const x = column * tilePx + packed.charCodeAt(byte) + 0.5;
      const y = row * tilePx + packed.charCodeAt(byte + 1) + 0.5;
      if (x >= left && x < right && y >= top && y < bottom) visit(x, y, packed.charCodeAt(byte + 2));
    }
  }
}

const positives = [];
if (scene.isLow) forNucleiIn([0, 0, width, height], (x, y, mark) => isPositive(mark) && positives.push([x, y, mark]));

function canvasOf(side) {
  const canvas = document.createElement("canvas");
  const density = Math.max(2, devicePixelRatio); // between two zoom levels, a tile is stretched
  canvas.width = canvas.height = Math.ceil(side * density);
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  return [canvas, pen];
}

function stroke(pen, path, colour, lineWidth) {
  Object.assign(pen, { strokeStyle: colour, lineWidth, lineJoin: "round" }).stroke(path);
}

const Pictures = L.GridLayer.extend({
  createTile({ x, y }, done) {
    const tile = document.createElement("div");
    const url = this.options.tiles[`${x},${y}`];
    // A tile at the edge is smaller than its square.
    if (url) Object.assign(tile.appendChild(new Image()), { alt: "", src: url }).decode().finally(() => done(null, tile));
    else setTimeout(done, 0, null, tile);
    return tile;
  },
});

function pictureLayer({ reduction, tiles }) {
  const zoom = -Math.log2(reduction);
  return new Pictures({ tiles, tileSize: tilePx, minNativeZoom: zoom, maxNativeZoom: zoom, minZoom: zoom - 3, bounds: everything });
}

// A white halo keeps a dot apart from a dark nucleus for a reader who cannot tell it by its hue.
const SPRITE_PX = 24;
function sprite(mark, index, zoom) {
  const [canvas, pen] = canvasOf(SPRITE_PX);
  const size = Math.min(1.9, 1.05 * 1.5 ** zoom);
  const shape = new Path2D(`M0 0${mark.shape}`);
  pen.translate(SPRITE_PX / 2, SPRITE_PX / 2);
  pen.scale(size, size);
  stroke(pen, shape, "#fff", isPositive(index) ? 3.4 : 2);
  pen.fillStyle = mark.colour;
  pen.fill(shape);
  if (zoom > DOTS_FROM_ZOOM) stroke(pen, shape, "#000", 0.5);
  return canvas;
}

const Dots = L.GridLayer.extend({
  options: { tileSize: 512, minZoom: -20, pane: "markerPane", hidden: new Set() },
  createTile({ x, y, z: zoom }) {
    const { tileSize, hidden } = this.options;
    const [canvas, pen] = canvasOf(tileSize);
    const scale = 2 ** zoom;
    const [left, top] = [x * tileSize, y * tileSize];
    const box = [left - SPRITE_PX, top - SPRITE_PX, left + tileSize + SPRITE_PX, top + tileSize + SPRITE_PX].map((side) => side / scale);
    pen.translate(-left, -top);
    if (zoom >= DOTS_FROM_ZOOM) {
      const sprites = scene.marks.map((mark, index) => !hidden.has(mark.key) && sprite(mark, index, zoom));
      forNucleiIn(box, (x, y, mark) => {
        if (sprites[mark]) pen.drawImage(sprites[mark], x * scale - SPRITE_PX / 2, y * scale - SPRITE_PX / 2, SPRITE_PX, SPRITE_PX);
      });
    }
    if (zoom <= 0) {
      const rings = new Path2D();
      const radius = Math.max(positives.length > 500 ? 3 : 6, 13 * scale);
      const taken = new Set();
      for (const [x, y, mark] of positives) {
        if (x < box[0] || y < box[1] || x > box[2] || y > box[3] || hidden.has(scene.marks[mark].key)) continue;
        const spot = Math.floor((x * scale) / radius) * 1e6 + Math.floor((y * scale) / radius);
        if (taken.has(spot)) continue;
        taken.add(spot);
        rings.moveTo(x * scale + radius, y * scale);
        rings.arc(x * scale, y * scale, radius, 0, 2 * Math.PI);
      }
      stroke(pen, rings, "#fff", 3.5);
      stroke(pen, rings, "#000", 1.5);
    }
    return canvas;
  },
});

// The printed figures' own paths, so that the page holds each outline once.
function outlineLayer(paths) {
  return L.layerGroup(paths.flatMap((path) => {
    const lines = path.getAttribute("d").split("M").slice(1).map((line) => line.split(" ").map((point) => at(...point.split(",").map(Number))));
    const className = path.getAttribute("class");
    return [`${className} casing`, className].map((className) => L.polyline(lines, { className, interactive: false }));
  }));
}

function detailFrames(tiles) {
  const lines = [];
  for (const key of Object.keys(tiles)) {
    const [x, y] = key.split(",").map(Number);
    const edges = [[x, y - 1, 0, 0, 1, 0], [x, y + 1, 0, 1, 1, 1], [x - 1, y, 0, 0, 0, 1], [x + 1, y, 1, 0, 1, 1]];
    for (const [column, row, x0, y0, x1, y1] of edges) {
      if (!tiles[`${column},${row}`]) lines.push([at((x + x0) * tilePx, (y + y0) * tilePx), at((x + x1) * tilePx, (y + y1) * tilePx)]);
    }
  }
  return L.polyline(lines, { className: "outline detail", interactive: false });
}
