import { get, path, post, withQuery } from '../api.js';
import { h } from '../dom.js';
import { ago, count, plural } from '../format.js';
import { isAdmin } from '../session.js';
import { badge, button, empty, heading, table } from '../widgets.js';
import { drain } from './drain.js';

export function workers(page) {
  page.show('Workers', heading('Workers'), page.live(() => get('workers'), found => h('.card', found.length
    ? list(page, found)
    : empty('No worker is running', ['No message is delivered until one is. Run ', h('code', 'subfleet worker --database-url URL'), '.'])), 2));
}

function list(page, found) {
  const most = Math.max(1, ...found.map(({ load }) => load));
  const comparison = 'Measured load, against the busiest worker';
  const undrain = name => button('Undrain', () => post(path`workers/${name}/undrain`).then(() => page.refresh()));
  return table([
    { title: 'Worker', kind: 'title', cell: ({ name, version }) => [h('a', { href: withQuery('#/', { worker: name }) }, name), h('.hint', version)] },
    { title: 'Status', kind: 'phase', cell: ({ status }) => badge(status) },
    { title: 'Load', kind: 'wide', cell: ({ name, replicas, troubled, load, cpu }) => [
      // A lone worker is the busiest, and would look full however idle it is.
      found.length > 1 && h('progress', { max: most, value: load, title: comparison, 'aria-label': comparison }),
      h('.hint', plural(replicas, 'replica'), `, ${cpu}% of its processors`, troubled > 0 && [', ', h('a', { href: withQuery('#/', { worker: name, phase: 'attention' }) }, `${count(troubled)} in trouble`)]),
    ] },
    { title: 'Labels', cell: ({ labels }) => Object.entries(labels).map(([key, value]) => h('span.tag', `${key}=${value}`)) },
    { title: 'Has', kind: 'wide', cell: abilities },
    { title: 'Started', kind: 'number', cell: ({ startedAt }) => startedAt && ago(startedAt) },
    isAdmin() && { title: '', kind: 'controls', cell: ({ name, status }) => status === 'active' ? drain(page, name) : undrain(name) },
  ], found, ({ name }) => name);
}

// Workers of one release have the same brokers and handlers, so those are left out.
function abilities({ abilities }) {
  const own = abilities.filter(ability => !/^(version|factory|handler|feature):/.test(ability));
  const tags = own.map(ability => h('span.tag', ability));
  if (!own.length) return h('span.muted', 'No programs, pools, secrets or keys');
  return own.length > 6 ? h('details', h('summary', `${count(own.length)} programs, pools, secrets and keys`), tags) : tags;
}
