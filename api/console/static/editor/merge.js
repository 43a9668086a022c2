// Merging two edits of one document.
import { differences, isObject, parse, valueAt } from '../json.js';

export const same = (a, b) => differences(a, b).length === 0;
export const copyOf = value => parse(JSON.stringify(value));

const namesOf = (...objects) => [...new Set(objects.flatMap(object => Object.keys(isObject(object) ? object : {})))];

// merge returns base with the changes of both sides. Where they clash, settle gets
// {path, base, mine, theirs} and returns the value.
export function merge(base, mine, theirs, settle, path = []) {
  if (same(mine, base)) return theirs;
  if (same(theirs, base) || same(mine, theirs)) return mine;
  const names = namesOf(mine, theirs);
  // A subscriber has one kind of handler, so two kinds do not add up.
  const hasTwoHandlers = path.at(-1) === 'handler' && names.length > 1;
  if (hasTwoHandlers || ![mine, theirs].every(side => side == null || isObject(side))) return settle({ path, base, mine, theirs });
  const members = names
    .map(name => [name, merge(valueAt(base, [name]), valueAt(mine, [name]), valueAt(theirs, [name]), settle, [...path, name])])
    .filter(([, value]) => value !== undefined);
  return members.length || mine && theirs ? Object.fromEntries(members) : undefined;
}

// mergeLists keeps what either side added, and drops what either removed.
export function mergeLists(base, mine, theirs) {
  const has = (list, item) => Array.isArray(list) && list.some(other => same(other, item));
  return [...theirs.filter(item => has(mine, item) || !has(base, item)), ...mine.filter(item => !has(theirs, item) && !has(base, item))];
}
