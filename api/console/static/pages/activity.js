// A subscriber's first tab: blocked messages, charts and counters.
import { path, withQuery } from '../api.js';
import { h } from '../dom.js';
import { ago, count } from '../format.js';
import { isAdmin } from '../session.js';
import { button, card, facts, switcher, table } from '../widgets.js';
import { charts, ranges, recorder } from './charts.js';
import { skip } from './operations.js';
import { openParked } from './parked.js';

export function activity(page, id, read) {
  const rangeName = () => Object.hasOwn(ranges, page.query.get('range')) ? page.query.get('range') : 'Live';
  const record = recorder(id);
  const load = async () => {
    const found = await read();
    return { found, recorded: await record(found.state, ranges[rangeName()]) };
  };
  const draw = ({ found, recorded }) => [
    h('div', found.state.blocked.length > 0 && blocked(page, found)),
    h('.toolbar', counts(found), switcher('Period', Object.keys(ranges), rangeName(), range => page.filter({ range }))),
    charts(recorded),
  ];
  return { load, draw };
}

function counts({ id, state }) {
  const letters = count(state.deadLetters);
  return facts([
    ['Delivered', count(state.delivered)],
    ['Filtered', count(state.filtered)],
    ['Failed attempts', count(state.failures)],
    ['Dead letters made', isAdmin() && state.deadLetters ? h('a', { href: path`#/subscribers/${id}/dead-letters` }, letters) : letters],
    state.parked > 0 && ['Parked', isAdmin() ? h('a', { href: path`#/subscribers/${id}/parked` }, count(state.parked)) : count(state.parked)],
    state.gaps > 0 && ['Gaps at the broker', count(state.gaps)],
    state.seek?.doneAt && ['Last seek', [`to ${state.seek.position}, `, ago(state.seek.doneAt)]],
    ['Workers', state.workers.length ? state.workers.map(worker => [h('a', { href: withQuery('#/', { worker }) }, worker), ' ']) : '–'],
  ]);
}

function blocked(page, { id, state }) {
  const more = state.blockedKeys > state.blocked.length && h('span.muted', `${count(state.blocked.length)} of ${count(state.blockedKeys)}`);
  const read = message => message.parked && button('Read', () => openParked(page, id, message.parked), '.small');
  return card('Blocked messages', more, h('.scrolling', { tabindex: 0, role: 'group', 'aria-label': 'Blocked messages' }, table([
    { title: 'Message', kind: 'title', cell: message => h('code.clamp', { title: message.id }, message.id) },
    isAdmin() && { title: 'Key', cell: ({ key }) => h('code.clamp', { title: key }, key) },
    isAdmin() && { title: 'Last answer', kind: 'wide', cell: ({ lastAnswer }) => h('.clamp', { title: lastAnswer }, lastAnswer) },
    { title: 'Age', kind: 'number', cell: ({ age }) => age },
    { title: 'Attempts', kind: 'number', cell: ({ attempts }) => count(attempts) },
    isAdmin() && { title: '', kind: 'controls', cell: message => [read(message), skip(page, id, message.id)] },
  ], state.blocked, message => message.id)));
}
