// A subscriber's first tab: blocked messages, charts and counters.
import { path, withQuery } from '../api.js';
import { h } from '../dom.js';
import { ago, count } from '../format.js';
import { isAdmin } from '../session.js';
import { facts, switcher } from '../widgets.js';
import { blockedMessages } from './blocked.js';
import { charts, ranges, recorder } from './charts.js';

export function activity(page, id, read) {
  const rangeName = () => Object.hasOwn(ranges, page.query.get('range')) ? page.query.get('range') : 'Live';
  const record = recorder(id);
  const blocked = blockedMessages(page, id);
  const load = async () => {
    const found = await read();
    return { found, recorded: await record(found.state, ranges[rangeName()]) };
  };
  const draw = ({ found, recorded }) => [
    h('div', blocked(found.state)),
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
