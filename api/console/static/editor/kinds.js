// The kinds of object that the editor edits, and what differs between them.
import { get, path, request } from '../api.js';
import { namespace, refreshCaller } from '../session.js';

// Each kind has a route to read one, a file that holds one, and the page that shows it.
export const kinds = {
  subscriber: {
    route: id => path`subscribers/${id}`, file: one => ({ subscribers: [one] }), section: 'subscribers',
    list: ['#/', 'Subscribers'], pageOf: id => path`#/subscribers/${id}`, blank: { config: {} }, query: { resolved: 'false' },
  },
  configuration: {
    route: id => path`configurations/${id}`, file: one => ({ configurations: [one] }), section: 'configurations',
    list: ['#/configurations', 'Configurations'], pageOf: id => path`#/configurations/${id}`,
  },
  topic: {
    route: id => path`bus/topics/${id}`, file: one => ({ bus: { topics: [one] } }), section: 'bus.topics', list: ['#/bus', 'Topics'],
  },
  client: {
    route: id => path`bus/clients/${id}`, file: one => ({ bus: { clients: [one] } }), section: 'bus.clients', list: ['#/bus/clients', 'Clients'],
    // A document that gives no password keeps the stored one, so its removal is a request of its own.
    extraStep: (stored, edited) => stored?.password && !edited.password && !edited.passwordHash && !edited.sealedPassword && {
      caution: 'Its password is removed, and will no longer be accepted.',
      run: () => request('DELETE', path`bus/clients/${edited.id}/password`),
    },
  },
  namespace: {
    route: id => path`namespaces/${id}`, file: one => ({ namespaces: [one] }), section: 'namespaces', list: ['#/namespaces', 'Namespaces'],
    importRoute: 'namespaces/default/import', afterSave: refreshCaller,
  },
};

// readStored returns {document, etag}, without what a read adds to the document.
export async function readStored(kind, id) {
  const { body: { state, usage, ...document }, headers } = await request('GET', kinds[kind].route(id), { query: kinds[kind].query });
  return { document, etag: headers.get('ETag') };
}

// readConfigurations returns, by id, those that a subscriber can reference.
export async function readConfigurations(subscriber) {
  const [own, referenced] = await Promise.all([get('configurations'), subscriber ? get(path`subscribers/${subscriber}/configurations`) : []]);
  // A shared configuration is in no list of this namespace, and goes by its whole reference.
  const shared = referenced.filter(found => found.sharedWith && namespace() !== 'default');
  return new Map([...own.map(found => [found.id, found]), ...shared.map(found => [`/namespaces/default/configurations/${found.id}`, found])]);
}
