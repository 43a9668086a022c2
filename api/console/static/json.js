// JSON that keeps every digit: JavaScript's numbers hold only 53 bits.

export const supported = 'rawJSON' in JSON;

// parse keeps a number as it was written if JavaScript would write it otherwise.
// JSON.stringify puts such a value back exactly.
export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === 'number' && String(value) !== source ? JSON.rawJSON(source) : value);
}

export const isNumber = value => typeof value === 'number' || JSON.isRawJSON(value);
export const isObject = value => value !== null && typeof value === 'object' && !Array.isArray(value) && !JSON.isRawJSON(value);

export function parseObject(text) {
  let parsed;
  try {
    parsed = parse(text);
  } catch (error) {
    throw new Error(`this is not JSON: ${error.message}`);
  }
  if (!isObject(parsed)) throw new Error('this must be a JSON object');
  return parsed;
}

export const pretty = value => JSON.stringify(value, null, 2);

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[^\s"{}[\],:]+|\S/g;
const deepestIndent = 32;

// indent changes only the white space of a payload, so that its numbers, its
// escapes, and the order and the repeats of its keys stay. It throws if text is not JSON.
export function indent(text) {
  JSON.parse(text);
  let depth = 0;
  const newLine = () => '\n' + '  '.repeat(Math.min(depth, deepestIndent));
  return text.match(token).map(part => {
    switch (part) {
      case '{': case '[': depth++; return part + newLine();
      case '}': case ']': depth--; return newLine() + part;
      case ',': return part + newLine();
      case ':': return ': ';
      default: return part;
    }
  }).join('');
}

// differences lists the fields that differ, in the form in which an import reports them.
export function differences(before, after, path = '') {
  if (JSON.stringify(before ?? null) === JSON.stringify(after ?? null)) return [];
  const branches = [before, after].every(side => side == null || isObject(side));
  const names = branches ? [...new Set([...Object.keys(before ?? {}), ...Object.keys(after ?? {})])] : [];
  if (!names.length) return [{ path, before: before ?? undefined, after: after ?? undefined }];
  return names.sort().flatMap(name => differences(member(before, name), member(after, name), path ? `${path}.${name}` : name));
}

const member = (object, name) => isObject(object) && Object.hasOwn(object, name) ? object[name] : undefined;

export const valueAt = (object, path) => path.reduce(member, object);
