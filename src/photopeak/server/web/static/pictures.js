// From the API's layers of HU and SUV to pictures.

const FINEST_MM = 1.3;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function decoded(layer) {
  const text = atob(layer.values);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return { ...layer, values: new (layer.type === "int16" ? Int16Array : Float32Array)(bytes.buffer) };
}

export function valueAt(layer, [rightwards, downwards]) {
  const column = Math.floor(((rightwards - layer.left_mm) / layer.width_mm) * layer.columns);
  const row = Math.floor(((downwards - layer.top_mm) / layer.height_mm) * layer.rows);
  const isInside = column >= 0 && column < layer.columns && row >= 0 && row < layer.rows;
  return isInside ? layer.values[row * layer.columns + column] : null;
}

/** Interpolated before it is coloured, so that no colour appears that the scale does not have. */
export function enlarged(layer) {
  const rows = layer.rows * Math.ceil(layer.height_mm / layer.rows / FINEST_MM);
  const columns = layer.columns * Math.ceil(layer.width_mm / layer.columns / FINEST_MM);
  const between = (count, of) =>
    Array.from({ length: count }, (_, index) => {
      const place = clamp(((index + 0.5) * of) / count - 0.5, 0, of - 1);
      return { before: Math.floor(place), after: Math.ceil(place), share: place % 1 };
    });
  const across = between(columns, layer.columns);
  const [source, values] = [layer.values, new Float32Array(rows * columns)];
  let next = 0;
  for (const row of between(rows, layer.rows)) {
    const [upper, lower] = [row.before * layer.columns, row.after * layer.columns];
    for (const { before, after, share } of across) {
      const top = source[upper + before] * (1 - share) + source[upper + after] * share;
      const bottom = source[lower + before] * (1 - share) + source[lower + after] * share;
      values[next++] = top * (1 - row.share) + bottom * row.share;
    }
  }
  return { ...layer, rows, columns, values };
}

/** `colour` takes 0 to 1, and gives red, green, blue and opacity from 0 to 1. */
function scale(colour) {
  const bytes = Array.from({ length: 256 }, (_, i) => colour(i / 255).map((part) => 255 * part));
  return new Uint32Array(new Uint8ClampedArray(bytes.flat()).buffer);
}

export const GREY = scale((v) => [v, v, v, 1]);
export const INVERSE = scale((v) => [1 - v, 1 - v, 1 - v, 1]);
export const HOT = scale((v) => [3 * v, 3 * v - 1, 3 * v - 2, 2.2 * v]);

export function coloured({ rows, columns, values }, colours, low, high) {
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  const gain = 255 / (high - low);
  for (let i = 0; i < values.length; i++) pixels[i] = colours[clamp((values[i] - low) * gain, 0, 255) | 0];
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
