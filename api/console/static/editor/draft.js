import { isObject, valueAt } from '../json.js';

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
  // configurations holds, by id, those that can be referenced.
  constructor(document, isSubscriber, configurations) {
    Object.assign(this, { document, isSubscriber, configurations });
    // root is the path of config: a configuration is all config.
    this.root = isSubscriber ? ['config'] : [];
    // An empty object at one of these paths means something, as tls: {} does.
    this.meaningful = new Set(['config']);
  }

  get(path) { return valueAt(this.document, path); }

  // set removes the field for undefined, and then the objects that this leaves empty.
  set(path, value) {
    const parentPath = path.slice(0, -1);
    if (value !== undefined) {
      if (!isObject(this.get(parentPath))) this.set(parentPath, {});
      this.get(parentPath)[path.at(-1)] = value;
    } else if (isObject(this.get(parentPath))) {
      const parent = this.get(parentPath);
      delete parent[path.at(-1)];
      if (parentPath.length && !Object.keys(parent).length && !this.meaningful.has(parentPath.join('.'))) this.set(parentPath, undefined);
    }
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
