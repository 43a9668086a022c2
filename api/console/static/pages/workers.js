import { get, path, post, withQuery } from '../api.js';
import { h } from '../dom.js';
import { ago, count, plural } from '../format.js';
import { isAdmin } from '../session.js';
import { ask, badge, button, empty, heading, table } from '../widgets.js';

export function workers(page) {
  page.show('Workers', heading('Workers'), page.live(() => get('workers'), found => h('.card', found.length
    ? list(page, found)
    : empty('No worker is running', ['No message is delivered until one is. Run ', h('code', 'subfleet worker --database-url URL'), '.'])), 2));
}

function list(page, found) {
  const most = Math.max(1, ...found.map(({ load }) => load));
  const isLast = found.filter(({ status }) => status === 'active').length === 1;
  const change = (name, operation) => post(path`workers/${name}/${operation}`).then(() => page.refresh());
  const drain = ({ name, replicas }) => button('Drain', () => ask({
    title: `Drain ${name}?`, verb: 'Drain', danger: isLast,
    text: isLast
      ? 'It is the only active worker, so no other can take over its subscribers.'
      : `It hands ${plural(replicas, 'replica')} to the other workers, and takes none until you undrain it.`,
    run: () => change(name, 'drain'),
  }));
  return table([
    { title: 'Worker', kind: 'title', cell: ({ name, version }) => [h('a', { href: withQuery('#/', { worker: name }) }, name), h('.hint', version)] },
    { title: 'Status', kind: 'phase', cell: ({ status }) => badge(status) },
    { title: 'Load', kind: 'wide', cell: ({ name, replicas, troubled, load, cpu }) => [
      h('progress', { max: most, value: load, 'aria-label': 'Measured load, against the busiest worker' }),
      h('.hint', plural(replicas, 'replica'), `, ${cpu}% of its processors`, troubled > 0 && [', ', h('a', { href: withQuery('#/', { worker: name, phase: 'attention' }) }, `${count(troubled)} in trouble`)]),
    ] },
    { title: 'Labels', cell: ({ labels }) => Object.entries(labels).map(([key, value]) => h('span.tag', `${key}=${value}`)) },
    { title: 'Has', kind: 'wide', cell: abilities },
    { title: 'Started', kind: 'number', cell: ({ startedAt }) => startedAt && ago(startedAt) },
    isAdmin() && { title: '', kind: 'controls', cell: worker => worker.status === 'active' ? drain(worker) : button('Undrain', () => change(worker.name, 'undrain')) },
  ], found, ({ name }) => name);
}

// Workers of one release have the same brokers and handlers, so those are left out.
function abilities({ abilities }) {
  const own = abilities.filter(ability => !/^(version|factory|handler|feature):/.test(ability));
  const tags = own.map(ability => h('span.tag', ability));
  if (!own.length) return h('span.muted', 'No programs, pools, secrets or keys');
  return own.length > 6 ? h('details', h('summary', `${count(own.length)} programs, pools, secrets and keys`), tags) : tags;
}
