// What a copy of a subscriber would take from the original.
import { get, path } from '../api.js';
import { valueAt } from '../json.js';

// sharingOf returns {caution, isKeptBy} if a subscriber names a group, a queue or the
// like. The server warns only once the two do different work, since equals may share on purpose.
export async function sharingOf(id, { sharedNames }) {
  const original = await get(path`subscribers/${id}`);
  const at = name => ['config', 'brokerConfig', 'subscribeTopic', ...name.split('.')];
  const name = sharedNames.find(name => valueAt(original, at(name)));
  if (!name) return null;
  const value = valueAt(original, at(name));
  return {
    caution: `${id} reads through the ${name} “${value}”. A copy that keeps it takes some of the messages of ${id}. Change it for each to get them all.`,
    // subscribeTopic may also be written directly under config.
    isKeptBy: draft => (draft.get(at(name)) ?? draft.get(at(name).toSpliced(1, 1)) ?? draft.inherited(at(name))?.value) === value,
  };
}
