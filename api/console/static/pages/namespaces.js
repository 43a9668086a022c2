// The namespaces in which the caller has a role. An ADMIN of the whole fleet edits them here.
import { get, path, request } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { homeOf, refreshCaller, session } from '../session.js';
import { ask, button, heading, linkButton, table, toast } from '../widgets.js';

export function namespaceList(page) {
  const manages = session.caller.role === 'ADMIN';
  const ofLimit = name => ({ usage, limits }) => count(usage[name]) + (limits?.[name] == null ? '' : ` of ${count(limits[name])}`);
  const lists = (members = {}) => Object.entries(members).map(([name, items]) => h('div', h('span.muted', name), ' ', items.join(', ')));
  page.show('Namespaces',
    heading('Namespaces', manages && linkButton('#/new-namespace', 'New namespace', '.primary')),
    page.live(() => get('namespaces'), all => h('.card', table([
      { title: 'Namespace', kind: 'title', cell: ({ id }) => h('a', { href: homeOf(id) }, id) },
      { title: 'Subscribers', kind: 'number', cell: ofLimit('subscribers') },
      { title: 'Replicas', kind: 'number', cell: ofLimit('replicas') },
      { title: 'Groups', cell: ({ groups }) => lists(groups) },
      { title: 'Allowed', kind: 'wide', cell: ({ allow }) => lists(allow) },
      manages && { kind: 'controls', cell: ({ id }) => id !== 'default' && [linkButton(path`#/namespaces/${id}/edit`, 'Edit'), button('Delete', () => remove(page, id))] },
    ], all, ({ id }) => id)), 10));
}

const remove = (page, id) => ask({
  title: `Delete ${id}?`, verb: 'Delete', danger: true, text: 'Only a namespace that holds nothing can be deleted.',
  async run() {
    await request('DELETE', path`namespaces/${id}`);
    toast(`${id} is deleted`);
    await Promise.all([refreshCaller(), page.refresh()]);
  },
});
