// A ship's surroundings as an SVG picture: north up and never mirrored, with its outline.

import { copyOf } from "dom";
import { northUpAt } from "earth";
import { determinant, distance, inverse } from "plane";
import { shipsOf } from "run";

const SMALLEST_VIEW = 40; // in the scene's pixels, or in the search's if it averaged them
const MOST_NEIGHBOURS = 200;
const urls = new WeakMap();

function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

/** An address for the scene's overview, so that the many crops which fall back on it share one copy. */
export function overviewUrl(scene) {
  if (!urls.has(scene)) {
    const bytes = Uint8Array.from(atob(scene.overview), (letter) => letter.charCodeAt(0));
    urls.set(scene, URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" })));
  }
  return urls.get(scene);
}

export const cropUrl = (ship) => `data:image/jpeg;base64,${ship.crop}`;

/** Half of the view's side on the ground: all of the crop that fills a north-up square, or less if `isClose`. */
function halfSide({ scene, box, window }, matrix, isClose) {
  const smallest = SMALLEST_VIEW / Math.min(scene.reading?.zoom ?? 1, 1);
  const pixels = Math.max(smallest * (isClose ? 1 : 2), 1.6 * Math.max(box[2] - box[0], box[3] - box[1]));
  const wanted = pixels * Math.sqrt(Math.abs(determinant(matrix)));
  if (!window) return wanted / 2;
  const fitting = inverse(matrix).map(
    ([a, b], axis) => (window[axis + 2] - window[axis]) / (Math.abs(a) + Math.abs(b)),
  );
  return Math.min(wanted, ...fitting) / 2;
}

function neighbours(ship, reach) {
  const away = (other) => distance(other.centre, ship.centre);
  const near = shipsOf(ship.scene).filter((other) => other !== ship && away(other) < reach);
  return near.sort((a, b) => away(a) - away(b)).slice(0, MOST_NEIGHBOURS);
}

/**
 * A card's picture `isClose`. The large one also outlines the neighbours. A ship with no crop is cut from the overview.
 * Returns the picture, and its side in metres or pixels.
 */
export function cropPicture(ship, isClose) {
  const {
    scene,
    centre: [x, y],
  } = ship;
  const matrix = northUpAt(scene, ship.centre);
  const [[a, b], [c, d]] = matrix;
  const half = halfSide(ship, matrix, isClose);
  const picture = setAttributes(copyOf("crop-template"), { viewBox: [-half, -half, 2 * half, 2 * half].join(" ") });
  const group = setAttributes(picture.firstElementChild, { transform: `matrix(${a} ${c} ${b} ${d} 0 0)` });
  const [image, outline] = group.children;
  const [x1, y1, x2, y2] = ship.window ?? [0, 0, scene.width, scene.height];
  if (ship.crop || scene.overview) {
    const href = ship.crop ? cropUrl(ship) : overviewUrl(scene);
    setAttributes(image, { href, x: x1 - x, y: y1 - y, width: x2 - x1, height: y2 - y1 });
  }
  const points = (one) => one.outline.map((point) => `${point[0] - x},${point[1] - y}`).join(" ");
  for (const other of isClose ? [] : neighbours(ship, 2 * half * Math.hypot(...inverse(matrix).flat()))) {
    const attributes = { points: points(other), class: "other", "data-look": other.look };
    outline.before(setAttributes(outline.cloneNode(), attributes));
  }
  setAttributes(outline, { points: points(ship) });
  return { picture, side: 2 * half };
}
