// What a configuration's page says of an edit that has yet to reach some of its subscribers.
import { path } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { linkButton, notice } from '../widgets.js';

// rollingEdit takes the states of those subscribers.
export function rollingEdit(states) {
  const waiting = states.map(state => state.rollingEdit).filter(Boolean);
  if (!waiting.length) return null;
  const behind = waiting.length === 1 ? '1 subscriber still runs its former settings.' : `${count(waiting.length)} subscribers still run their former settings.`;
  const halt = waiting.find(({ halted }) => halted);
  if (!halt) return notice('info', h('div', h('strong', 'An edit is rolling out'), h('p', behind)));
  return notice('warn',
    h('div', h('strong', `The rolling edit has halted, since ${halt.haltedBy ?? 'a subscriber of another namespace'} does not run with it`),
      h('p', behind, ' Mend the configuration, or roll it back.')),
    h('.actions', halt.haltedBy && linkButton(path`#/subscribers/${halt.haltedBy}`, `See ${halt.haltedBy}`)));
}
