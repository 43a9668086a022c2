// The namespaces in which the caller has a role. An ADMIN of the whole fleet edits them here.
import { get, path, request } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { pretty } from '../json.js';
import { homeOf, refreshCaller, session } from '../session.js';
import { ask, button, heading, labelled, table, toast } from '../widgets.js';

const template = { groups: { ADMIN: [], VIEWER: [] }, allow: { destinations: [], programs: [], sqlPools: [], busTopics: [] }, limits: { subscribers: 500, replicas: 1000 } };

export function namespaceList(page) {
  const manages = session.caller.role === 'ADMIN';
  const ofLimit = name => ({ usage, limits }) => count(usage[name]) + (limits?.[name] == null ? '' : ` of ${count(limits[name])}`);
  const lists = (members = {}) => Object.entries(members).map(([name, items]) => h('div', h('span.muted', name), ' ', items.join(', ')));
  page.show('Namespaces',
    heading('Namespaces', manages && button('New namespace', () => edit(page), '.primary')),
    page.live(() => get('namespaces'), all => h('.card', table([
      { title: 'Namespace', kind: 'title', cell: ({ id }) => h('a', { href: homeOf(id) }, id) },
      { title: 'Subscribers', kind: 'number', cell: ofLimit('subscribers') },
      { title: 'Replicas', kind: 'number', cell: ofLimit('replicas') },
      { title: 'Groups', cell: ({ groups }) => lists(groups) },
      { title: 'Allowed', kind: 'wide', cell: ({ allow }) => lists(allow) },
      manages && { kind: 'tight', cell: ({ id }) => id !== 'default' && h('.actions', button('Edit', () => edit(page, id), '.small'), button('Delete', () => remove(page, id), '.small')) },
    ], all, ({ id }) => id)), 10));
}

async function edit(page, id) {
  const read = id && await request('GET', path`namespaces/${id}`);
  const { id: _, usage, ...settings } = read ? read.body : template;
  return ask({
    title: id ? `Edit ${id}` : 'New namespace', verb: 'Save',
    text: id && 'A change of what it allows restarts the subscribers that it concerns, and stops those that no longer fit.',
    fields: [
      !id && labelled('Id', h('input', { name: 'id', required: true }), 'Lower-case letters, digits and hyphens.'),
      labelled('Settings', h('textarea.code', { name: 'settings', rows: 16, spellcheck: 'false' }, pretty(settings))),
    ],
    async run(form) {
      const name = id ?? form.id.trim();
      if (!id && (await get('namespaces')).some(other => other.id === name)) throw new Error(`the namespace ${name} exists already`);
      await request('PUT', path`namespaces/${name}`, { body: form.settings, etag: read?.headers.get('ETag') });
      await changed(page, `${name} is saved`);
    },
  });
}

const remove = (page, id) => ask({
  title: `Delete ${id}?`, verb: 'Delete', danger: true, text: 'Only a namespace that holds nothing can be deleted.',
  async run() {
    await request('DELETE', path`namespaces/${id}`);
    await changed(page, `${id} is deleted`);
  },
});

async function changed(page, text) {
  toast(text);
  await Promise.all([refreshCaller(), page.refresh()]);
}
