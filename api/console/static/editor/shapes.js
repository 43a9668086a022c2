// The declarations of a whole document, put together from the server's parts.
import { isObject } from '../json.js';

const object = (name, fields) => ({ name, kind: 'object', fields });

// shapeOf declares a name once for each broker that has it.
export function shapeOf(kind, settings) {
  const own = settings.objects[kind];
  const connections = settings.brokers.flatMap(({ target }) => target ? { ...target, name: 'brokerConnection' } : []);
  const config = [
    { name: '$ref', kind: 'list', item: { kind: 'text' } },
    object('factory', [{ name: 'id', kind: 'text' }]),
    ...settings.brokers.map(broker => object('brokerConfig', broker.settings.fields)),
    object('handler', [...settings.handlers.map(handler => object(handler.id, handler.settings.fields)), object('publish', connections)]),
    object('delivery', settings.delivery.fields), object('decoder', settings.decoder.fields), object('keyDecoder', settings.decoder.fields),
  ];
  return object(kind, [...own.fields, ...{ subscriber: [object('config', config)], configuration: config }[kind] ?? []]);
}

// divide returns the part of a value that a field declares, and the rest.
export function divide(value, field) {
  if (!isObject(value) || field.kind !== 'object') return [value, undefined];
  const parts = Object.entries(value).map(([name, member]) => {
    const declared = field.fields?.find(inner => inner.name === name);
    return [name, declared ? divide(member, declared) : [undefined, member]];
  });
  const [fitting, rest] = [0, 1].map(i => parts.map(([name, both]) => [name, both[i]]).filter(([, part]) => part !== undefined));
  return [fitting.length || !rest.length ? Object.fromEntries(fitting) : undefined, rest.length ? Object.fromEntries(rest) : undefined];
}
