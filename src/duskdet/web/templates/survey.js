"use strict";
// The survey's map and list. Users' text only ever goes into textContent.
const { finds, coverage, backdrops } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 60;
const CLASS_COLOURS = ["#ffd200", "#ff5fd2", "#3ddcff", "#9dff5c", "#ff8a3d", "#c6a6ff", "#ffffff"];
const GROUND_STYLES = {
  covered: { color: "#22a558", weight: 2, fillOpacity: 0.05 },
  "not covered": { color: "#e5383b", weight: 1, fillOpacity: 0.4 },
  "flight path": { color: "#2f81f7", weight: 1.5 },
};
const classes = [...new Set(finds.map((find) => find.class))];
const [list, more, classFilter, scoreFilter] = ["finds", "more", "class", "score"].map((id) => document.getElementById(id));
let shown = finds;
let chosen = -1;

const colourOf = (name) => CLASS_COLOURS[classes.indexOf(name) % CLASS_COLOURS.length];
const titleOf = (find) => `${find.id} ${find.class}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A flight across the 180th meridian is drawn in one piece.
const homeLongitude = backdrops[0]?.south_west[0] ?? 0;
const toLatLng = ([longitude, latitude]) =>
  L.latLng(latitude, longitude + 360 * Math.round((homeLongitude - longitude) / 360));
const placeOf = (find) => toLatLng([find.longitude, find.latitude]);

const renderer = L.canvas({ tolerance: 6 });
const map = L.map("map", { renderer, maxZoom: 23, zoomSnap: 0.25 }).setView([0, 0], 2);
const markers = L.layerGroup();
const highlight = L.layerGroup();

function drawGround() {
  map.createPane("backdrop").style.zIndex = 300;
  const pictures = backdrops.map(({ file, south_west, north_east }) =>
    L.imageOverlay(file, [toLatLng(south_west), toLatLng(north_east)], { pane: "backdrop" }),
  );
  const layers = { photos: L.layerGroup(pictures) };
  for (const [kind, style] of Object.entries(GROUND_STYLES)) {
    const filter = (feature) => feature.properties.kind === kind;
    layers[kind] = L.geoJSON(coverage, { filter, style, interactive: false, coordsToLatLng: toLatLng });
  }
  const legend = element("details", { className: "legend", open: innerWidth > 800 }, element("summary", {}, "Layers"));
  const swatch = (colour) => element("i", { style: `background: ${colour}` });
  for (const [name, layer] of Object.entries(layers)) {
    layer.addTo(map);
    const toggle = element("input", { type: "checkbox", checked: true });
    toggle.onchange = () => (toggle.checked ? layer.addTo(map).invoke("bringToBack") : layer.remove());
    legend.append(element("label", {}, toggle, swatch(GROUND_STYLES[name]?.color ?? "#888"), name));
  }
  legend.append(...classes.map((name) => element("span", {}, swatch(colourOf(name)), name)));
  L.DomEvent.disableClickPropagation(legend);
  Object.assign(L.control({ position: "topright" }), { onAdd: () => legend }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.attributionControl.setPrefix("Leaflet");
  const bounds = layers["flight path"].getBounds().extend(layers.covered.getBounds());
  if (bounds.isValid()) map.fitBounds(bounds, { padding: [12, 12], animate: false });
  markers.addTo(map);
  highlight.addTo(map);
}

function drawMarkers() {
  markers.clearLayers();
  // The best are drawn last, and so lie on top.
  for (const [index, find] of [...shown.entries()].reverse()) {
    if (find.latitude === null) continue;
    const style = { radius: (shown.length > 100 ? 2.5 : 5) + 3.5 * find.score, color: "#000", weight: 1, fillColor: colourOf(find.class), fillOpacity: 0.95 };
    L.circleMarker(placeOf(find), style)
      .bindTooltip(() => element("span", {}, titleOf(find)))
      .on("click", () => choose(index))
      .addTo(markers);
  }
}

function card(find, index) {
  const item = document.getElementById("find").content.firstElementChild.cloneNode(true);
  const part = (name) => item.querySelector(`.${name}`);
  for (const [camera, src] of Object.entries(find.crops)) {
    part("pictures").append(element("img", { src, alt: `${camera} picture`, loading: "lazy" }));
  }
  const evidence = [`Score ${find.score.toFixed(2)}`, `in ${find.sightings} of ${find.covering_photos} photos`];
  if (find.temperature_c !== null) evidence.push(`${find.temperature_c.toFixed(1)} °C`);
  part("name").textContent = titleOf(find) + (find.review === "accepted" ? " ✓ accepted" : "");
  part("evidence").textContent = evidence.join(", ");
  part("place").textContent = "No position";
  if (find.latitude !== null) {
    const place = `${find.latitude.toFixed(6)}, ${find.longitude.toFixed(6)}`;
    part("place").textContent = `${place} ±\u00a0${find.error_m}\u00a0m`;
    part("details").append(element("a", { href: `geo:${find.latitude},${find.longitude}` }, place), ". ");
  }
  if (find.time) part("details").append(`Seen at ${find.time.replace("T", " ")}. `);
  part("details").append(find.photos.join(", "));
  part("choose").onclick = () => choose(index);
  return item;
}

function listUpTo(count) {
  for (let index = list.children.length; index < Math.min(count, shown.length); index++) {
    list.append(card(shown[index], index));
  }
  more.hidden = list.children.length === shown.length;
}

function choose(index) {
  if (index < 0 || index >= shown.length) return;
  list.children[chosen]?.classList.remove("chosen");
  chosen = index;
  listUpTo(index + 2);
  const item = list.children[index];
  item.classList.add("chosen");
  item.querySelector(".choose").focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
  highlight.clearLayers();
  const find = shown[index];
  if (find.latitude === null) return;
  const ring = { interactive: false, color: "#ff2d55", weight: 2 };
  L.circle(placeOf(find), { ...ring, radius: find.error_m, dashArray: "4", fillOpacity: 0.12 }).addTo(highlight);
  L.circleMarker(placeOf(find), { ...ring, radius: 11, weight: 3, fill: false }).addTo(highlight);
  map.panInside(placeOf(find), { padding: [60, 60], animate: false });
}

function applyFilters() {
  const name = classes[classFilter.selectedIndex - 1];
  const minScore = scoreFilter.valueAsNumber;
  shown = finds.filter((find) => find.score >= minScore && (name === undefined || find.class === name));
  const noun = finds.length === 1 ? "find" : "finds";
  const count = shown.length === finds.length ? `${finds.length} ${noun}` : `${shown.length} of ${finds.length} ${noun}`;
  document.getElementById("count").textContent = finds.length ? count : "Nothing was found";
  document.getElementById("score-value").textContent = minScore.toFixed(2);
  chosen = -1;
  highlight.clearLayers();
  list.replaceChildren();
  listUpTo(PAGE);
  drawMarkers();
}

classFilter.append(...classes.map((name) => element("option", {}, name)));
classFilter.onchange = scoreFilter.oninput = applyFilters;
more.onclick = () => listUpTo(list.children.length + PAGE);
document.addEventListener("keydown", (event) => {
  // The map and the filters have their own use for the arrows.
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("#map, #filters")) return;
  const target = { ArrowDown: chosen + 1, ArrowUp: chosen - 1, Home: 0 }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  choose(target);
});
drawGround();
applyFilters();
