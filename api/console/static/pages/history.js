import { get, path, withQuery } from '../api.js';
import { h } from '../dom.js';
import { moment, sentence, span } from '../format.js';
import { now } from '../http.js';
import { isAdmin } from '../session.js';
import { badge, card, empty, linkButton, table } from '../widgets.js';
import { revisions } from './revisions.js';

const days = 30;
const mostRows = 200;

export function history(page, id) {
  const load = () => get(path`subscribers/${id}/history`, { since: new Date(now() - days * 86_400_000).toISOString(), stepMinutes: days * 1440 });
  const changes = isAdmin() && withQuery('#/audit', { object: `subscribers/${id}` });
  return h('.stack', revisions(page, path`subscribers/${id}`), page.live(load, ({ states }) => card('Phases', changes && linkButton(changes, 'Who changed what'),
    states.length ? phases(states) : empty('No history yet', 'Each change of phase will be listed here.')), 10));
}

function phases(states) {
  const ends = new Map();
  const rows = states.toReversed().slice(0, mostRows).map(change => {
    const end = ends.get(change.replica);
    ends.set(change.replica, Date.parse(change.time));
    return { ...change, lasted: span((end ?? now()) - Date.parse(change.time)) + (end ? '' : ' so far') };
  });
  return [table([
    { title: 'Time', kind: 'tight', cell: ({ time }) => moment(time) },
    { title: 'Phase', cell: ({ phase }) => badge(phase) },
    { title: 'Reason', kind: 'wide', cell: ({ reason }) => sentence(reason) },
    ends.size > 1 && { title: 'Replica', kind: 'number', cell: ({ replica }) => replica },
    { title: 'Worker', kind: 'tight', cell: ({ worker }) => worker },
    { title: 'Lasted', kind: 'number', cell: ({ lasted }) => lasted },
  ], rows), states.length > mostRows && h('footer.hint', `These are the newest ${mostRows}; the view reporting.state_history has all.`)];
}
