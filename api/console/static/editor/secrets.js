// Telling secrets from the rest of a document, by what the settings declare.
import { differences, isObject } from '../json.js';
import { merge } from './merge.js';

export const mask = '********';

// A URL's path and query can be as secret as its password.
const onlyAHost = /^([a-z][a-z\d+.-]*:\/\/[\w.-]+(:\d+)?\/?|[\w.-]+:\d{1,5})$/i;
const plainKinds = ['text', 'number', 'bool', 'size'];

// withoutSecrets keeps only what is declared to be no secret, so a misspelt
// password goes too. fields are the declarations that may apply to the value.
export function withoutSecrets(value, fields) {
  const kinds = fields.map(({ kind }) => kind);
  const items = fields.flatMap(({ item }) => item ?? []);
  if (Array.isArray(value)) {
    const kept = value.map(item => withoutSecrets(item, items));
    return JSON.stringify(kept) === JSON.stringify(value) ? value : undefined;
  }
  if (isObject(value)) {
    if (fields.some(field => field.kind === 'secret' || field.fromFile)) return typeof value.secret === 'string' ? { secret: value.secret } : undefined;
    const declared = name => [...items, ...fields.flatMap(field => field.fields?.filter(inner => inner.name === name) ?? [])];
    const members = Object.entries(value).map(([name, member]) => [name, withoutSecrets(member, declared(name))]);
    return fields.length ? Object.fromEntries(members.filter(([, member]) => member !== undefined)) : undefined;
  }
  if (kinds.includes('secret')) return value === mask ? value : undefined;
  if (kinds.includes('url')) return onlyAHost.test(value) ? value : undefined;
  return kinds.some(kind => plainKinds.includes(kind)) ? value : undefined;
}

// fitForStorage is an edit as it may outlast a reload. leftOut names the changes that it lacks.
export function fitForStorage({ stored, document }, shape) {
  const [base, kept] = [stored.document, document].map(whole => withoutSecrets(whole, [shape]));
  const leftOut = differences(withSecretsOf(stored.document, kept, shape), document).map(({ path }) => path);
  return { stored: { document: base, etag: stored.etag }, document: kept, leftOut };
}

// withSecretsOf puts what withoutSecrets takes out of whole into another document.
export const withSecretsOf = (whole, document, shape) => merge(withoutSecrets(whole, [shape]), document, whole, ({ mine }) => mine);
