// A subscriber's deduced settings, and where each comes from.
import { get, path } from '../api.js';
import { h } from '../dom.js';
import { pretty } from '../json.js';
import { card, switcher, table } from '../widgets.js';

const views = ['Sources', 'Deduced', 'As written'];

export function settings(page, id) {
  const load = async () => {
    const view = views.find(name => name === page.query.get('view')) ?? views[0];
    const { state, ...written } = await get(path`subscribers/${id}`, { resolved: String(view === 'Deduced') });
    return { view, written, origins: view === 'Sources' && [...outsideConfig(written), ...await get(path`subscribers/${id}/origins`)] };
  };
  return page.live(load, ({ view, origins, written }) =>
    card('Settings', switcher('View', views, view, view => page.filter({ view })), origins ? sources(origins) : h('pre.document', pretty(written))));
}

// The origins cover only config, since nothing else can be inherited.
const outsideConfig = ({ id, config, ...rest }) => Object.entries(rest).map(([path, value]) => ({ path, value }));

function sources(origins) {
  return [table([
    { title: 'Setting', cell: origin => h('code', origin.path) },
    { title: 'Value', kind: 'wide', cell: ({ value }) => h('code', typeof value === 'string' ? value : JSON.stringify(value)) },
    { title: 'Comes from', cell: ({ configuration }) => configuration
      ? h('a', { href: !configuration.includes('/') && path`#/configurations/${configuration}` }, configuration)
      : h('span.muted', 'this subscriber') },
  ], origins), h('footer.hint', 'Every other setting has its default.')];
}
