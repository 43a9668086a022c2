import { differences, isObject, valueAt } from '../json.js';
import { merge } from './merge.js';
import { divide } from './shapes.js';

const factoryOf = config => valueAt(config, ['factory', 'id']) ?? valueAt(config, ['brokerConfig', 'factory', 'id']);

// brokerOf also knows AMBSS's class names, by the server's own patterns.
export function brokerOf({ brokers, classNames }, config) {
  const name = factoryOf(config);
  const id = classNames.find(({ pattern }) => new RegExp(pattern, 'i').test(name))?.broker ?? name;
  return brokers.find(broker => broker.id === id);
}

// Draft is the document being edited. The form changes only the fields that are
// touched, so what it cannot show stays as it was. A path is a list of names.
export class Draft {
  onchange() {}
  // aside holds, by path, the settings that the chosen broker or handler does not have.
  aside = {};

  // configurations holds, by id, those that can be referenced.
  constructor(document, kind, configurations) {
    Object.assign(this, { document, kind, configurations, isSubscriber: kind === 'subscriber' });
    // root is the path of config: a configuration is all config.
    this.root = this.isSubscriber ? ['config'] : [];
    // An empty object at one of these paths means something, as tls: {} does.
    this.meaningful = new Set(['config']);
  }

  get(path) { return valueAt(this.document, path); }

  // set removes the field for undefined, and then the objects that this leaves empty.
  set(path, value) {
    this.#put(path, value);
    this.onchange();
  }

  #put(path, value) {
    const parentPath = path.slice(0, -1);
    if (value !== undefined) {
      if (!isObject(this.get(parentPath))) this.#put(parentPath, {});
      this.get(parentPath)[path.at(-1)] = value;
    } else if (isObject(this.get(parentPath))) {
      const parent = this.get(parentPath);
      delete parent[path.at(-1)];
      if (parentPath.length && !Object.keys(parent).length && !this.meaningful.has(parentPath.join('.'))) this.#put(parentPath, undefined);
    }
  }

  // refit leaves at a path what field declares, be it there now or set aside before,
  // and sets the rest aside. So a change of kind, or of a block, can be taken back.
  refit(path, field) {
    const key = path.join('.');
    const all = merge(undefined, this.get(path), this.aside[key], ({ mine }) => mine);
    const [fitting, rest] = field ? divide(all, field) : [undefined, all];
    this.aside[key] = rest;
    this.set(path, fitting);
  }

  // asideUnder names the settings below a path that are set aside.
  asideUnder(path) {
    return Object.entries(this.aside).filter(([key]) => `${key}.`.startsWith(`${path.join('.')}.`))
      .flatMap(([key, rest]) => differences(undefined, rest, key).filter(({ after }) => !isObject(after)))
      .map(difference => difference.path.slice(path.join('.').length + 1));
  }

  get references() {
    const written = this.isSubscriber ? this.get(['config', '$ref']) : null;
    return [written ?? []].flat().map(reference => String(reference).replace(/^#?\/configurations\//, ''));
  }

  set references(ids) {
    this.set(['config', '$ref'], ids.length ? ids.map(id => id.includes('/') ? id : `/configurations/${id}`) : undefined);
  }

  // inherited returns {value, from} for the last reference in which find finds something.
  // It only feeds hints: the API does the merging.
  inheritedBy(find) {
    return this.references.map(from => ({ from, value: find(this.configurations.get(from)) })).findLast(({ value }) => value != null);
  }

  inherited(path) {
    return path[0] === 'config' ? this.inheritedBy(configuration => valueAt(configuration, path.slice(1))) : undefined;
  }
}
