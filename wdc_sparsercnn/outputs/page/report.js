"use strict";

// Only one page of crops is in the document, and a scene's marks are one path, however many ships there are.
const PAGE_SIZE = 60;

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const scenes = JSON.parse(byId("data").textContent);
let shown = [];
let page = 0;
let chosen = null;

function showJpeg(image, text) {
  if (text) image.src = `data:image/jpeg;base64,${text}`;
  else image.remove();
}

function ring(ship, scene) {
  const smallest = Math.max(scene.width, scene.height) / 130;
  const radius = Math.ceil(Math.max(Math.hypot(ship.x2 - ship.x1, ship.y2 - ship.y1) / 2, smallest));
  const half = `a${radius},${radius} 0 1 0 `;
  return `M${(ship.x - radius).toFixed(1)},${ship.y.toFixed(1)}${half}${2 * radius},0${half}${-2 * radius},0`;
}

function addScene(scene, index) {
  for (const ship of scene.ships) {
    Object.assign(ship, { scene, file: scene.file, x: (ship.x1 + ship.x2) / 2, y: (ship.y1 + ship.y2) / 2 });
    ship.ring = ring(ship, scene);
  }
  const card = (scene.card = copyOf("scene-template"));
  card.querySelector("h2").textContent = scene.file;
  card.querySelector("svg").setAttribute("viewBox", `0 0 ${scene.width} ${scene.height}`);
  showJpeg(card.querySelector("img"), scene.overview);
  for (const note of scene.notes) card.querySelector("ul").appendChild(document.createElement("li")).textContent = note;
  const overview = card.querySelector(".overview");
  overview.style.setProperty("--aspect", scene.width / scene.height);
  overview.onclick = (event) => chooseNearest(scene, overview.getBoundingClientRect(), event);
  byId("scenes").append(card);
  byId("scene").add(new Option(scene.file, index));
}

function shipCard(ship) {
  const card = copyOf("ship-template");
  const length = ship.estimated_length_m ?? ship.estimated_length_px;
  const estimates = [];
  if (length !== null) estimates.push(`est. ${Math.round(length)} ${ship.estimated_length_m === null ? "px" : "m"}`);
  if (ship.estimated_axis_deg !== null) estimates.push(`axis ${Math.round(ship.estimated_axis_deg) % 180}°`);
  const degrees = (value, sides) => `${Math.abs(value).toFixed(4)} ${sides[Number(value < 0)]}`;
  const pixel = `x ${Math.round(ship.x)}, y ${Math.round(ship.y)}`;
  const texts = {
    label: ship.label,
    score: ship.score.toFixed(2),
    estimates: estimates.join(", "),
    place: ship.lon === null ? pixel : `${degrees(ship.lat, "NS")}, ${degrees(ship.lon, "EW")}`,
    time: ship.time ? `${ship.time.slice(0, 19).replace("T", " ")} Z` : "",
    file: scenes.length > 1 ? ship.file.split(/\/(?=.)/).pop() : "",
  };
  for (const [name, text] of Object.entries(texts)) card.querySelector(`.${name}`).textContent = text;
  showJpeg(card.querySelector("img"), ship.crop);
  card.title = `${ship.file}\n${pixel}`;
  card.setAttribute("aria-pressed", ship === chosen);
  card.onclick = () => {
    choose(ship);
    ship.scene.card.scrollIntoView({ block: "nearest" });
  };
  return (ship.card = card);
}

function choose(ship) {
  chosen?.scene.card.querySelector(".chosen").removeAttribute("d");
  chosen?.card?.setAttribute("aria-pressed", false);
  chosen = ship;
  chosen?.scene.card.querySelector(".chosen").setAttribute("d", ship.ring);
  chosen?.card?.setAttribute("aria-pressed", true);
}

function chooseNearest(scene, frame, event) {
  const x = ((event.clientX - frame.left) / frame.width) * scene.width;
  const y = ((event.clientY - frame.top) / frame.height) * scene.height;
  const distance = (ship) => Math.hypot(ship.x - x, ship.y - y);
  if (!scene.shown.length) return;
  choose(scene.shown.reduce((best, ship) => (distance(ship) < distance(best) ? ship : best)));
  showPage(Math.floor(shown.indexOf(chosen) / PAGE_SIZE));
  chosen.card.scrollIntoView({ block: "nearest" });
}

function showPage(number) {
  page = number;
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
  byId("gallery").replaceChildren(...shown.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(shipCard));
  byId("gallery").scrollTop = 0;
  byId("page").textContent = `${page + 1} of ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

// What is unknown comes last in either order, so lengths in pixels follow those in metres.
function compare(a, b, field, order) {
  if (a[field] === b[field]) return 0;
  if (a[field] === null || b[field] === null) return a[field] === null ? 1 : -1;
  return a[field] < b[field] ? -order : order;
}

function update() {
  const least = Number(byId("score").value);
  const [only, sort, order] = ["scene", "sort", "order"].map((id) => byId(id).value);
  scenes.forEach((scene, index) => {
    scene.card.hidden = only !== "" && Number(only) !== index;
    scene.shown = scene.card.hidden ? [] : scene.ships.filter((ship) => ship.score >= least);
    scene.card.querySelector(".marks").setAttribute("d", scene.shown.map((ship) => ship.ring).join(""));
    const facts = [counted(scene.shown.length, "detection"), `${scene.width} × ${scene.height} pixels`];
    if (!scene.georeferenced) facts.push("not georeferenced");
    scene.card.querySelector(".facts").textContent = facts.join(" · ");
  });
  const [first, second] = sort === "length" ? ["estimated_length_m", "estimated_length_px"] : [sort, "score"];
  shown = scenes.flatMap((scene) => scene.shown);
  shown.sort((a, b) => compare(a, b, first, Number(order)) || compare(a, b, second, Number(order)));
  if (!shown.includes(chosen)) choose(null);
  const total = scenes.reduce((sum, scene) => sum + scene.ships.length, 0);
  byId("count").textContent =
    `${shown.length.toLocaleString("en")} of ${counted(total, "detection")} in ${counted(scenes.length, "scene")}`;
  byId("least").textContent = least.toFixed(2);
  showPage(0);
}

scenes.forEach(addScene);
const threshold = scenes.reduce((lowest, scene) => Math.min(lowest, scene.score_threshold), 1);
byId("score").min = Math.floor(threshold * 100 + 1e-9) / 100;
byId("score").value = byId("score").min;
byId("score").oninput = update;
for (const id of ["scene", "sort", "order"]) byId(id).onchange = update;
byId("previous").onclick = () => showPage(page - 1);
byId("next").onclick = () => showPage(page + 1);
update();
