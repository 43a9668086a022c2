// Telling secrets from the rest of a document, by what the settings declare.
import { differences, isObject, valueAt } from '../json.js';
import { merge } from './merge.js';

export const mask = '********';

// A URL's path and query can be as secret as its password.
const onlyAHost = /^([a-z][a-z\d+.-]*:\/\/[\w.-]+(:\d+)?\/?|[\w.-]+:\d{1,5})$/i;
const plainKinds = ['text', 'number', 'bool', 'size'];

// declaredIn returns the declarations of a member, given those of its object or map.
const declaredIn = (fields, name) => fields.flatMap(field => field.item ?? field.fields?.filter(inner => inner.name === name) ?? []);

export function isSecretAt(shape, path) {
  return path.reduce(declaredIn, [shape]).some(field => (field.item ?? field).kind === 'secret');
}

// withoutSecrets keeps only what is declared to be no secret, so a misspelt password
// goes too. fields are the declarations that may apply to the value. What goes is
// replaced by its counterpart in former, so that it does not pass for a removal.
function withoutSecrets(value, fields, former) {
  const kinds = fields.map(({ kind }) => kind);
  const keptIf = isHarmless => isHarmless ? value : former;
  if (Array.isArray(value)) return keptIf(JSON.stringify(value.map(item => withoutSecrets(item, declaredIn(fields)))) === JSON.stringify(value));
  if (!isObject(value)) return keptIf(!kinds.includes('secret') && (kinds.includes('url') ? onlyAHost.test(value) : kinds.some(kind => plainKinds.includes(kind))));
  if (!kinds.includes('object') && !kinds.includes('map')) return keptIf(fields.length > 0 && Object.keys(value).join() === 'secret' && typeof value.secret === 'string');
  const members = Object.entries(value).map(([name, member]) => [name, withoutSecrets(member, declaredIn(fields, name), valueAt(former, [name]))]);
  return Object.fromEntries(members.filter(([, member]) => member !== undefined));
}

// fitForStorage is an edit as it may outlast a reload. leftOut names the changes that it lacks.
export function fitForStorage({ stored, document }, shape) {
  const base = withoutSecrets(stored.document, [shape]);
  const kept = withoutSecrets(document, [shape], base);
  const leftOut = differences(withSecretsOf(stored.document, kept, shape), document).map(({ path }) => path);
  return { stored: { document: base, etag: stored.etag }, document: kept, leftOut };
}

// withSecretsOf puts what withoutSecrets takes out of whole into another document.
export const withSecretsOf = (whole, document, shape) => merge(withoutSecrets(whole, [shape]), document, whole, ({ mine }) => mine);
