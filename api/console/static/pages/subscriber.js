// The frame of a subscriber's page: its state, what is wrong, and its tabs.
import { get, getSettings, path, withQuery } from '../api.js';
import { h } from '../dom.js';
import { brokerOf } from '../editor/draft.js';
import { sentence } from '../format.js';
import { isAdmin } from '../session.js';
import { badge, crumb, heading, linkButton, notice, tabs, unavailable } from '../widgets.js';
import { activity } from './activity.js';
import { deadLetters } from './deadletters.js';
import { diagnose } from './diagnosis.js';
import { find } from './find.js';
import { history } from './history.js';
import { remove, seek, start, stop } from './operations.js';
import { parked } from './parked.js';
import { scale } from './scale.js';
import { settings } from './settings.js';
import { tail } from './tail.js';

export async function subscriber(page, id, tab) {
  const described = await getSettings();
  const home = path`#/subscribers/${id}`;
  const links = () => tabs('Subscriber', [
    [home, 'Activity'], isAdmin() && [`${home}/tail`, 'Tail'], isAdmin() && [`${home}/find`, 'Find'],
    isAdmin() && [`${home}/parked`, 'Parked'], isAdmin() && [`${home}/dead-letters`, 'Dead letters'],
    [`${home}/settings`, 'Settings'], [`${home}/history`, 'History'],
  ], page.address);
  const read = () => get(path`subscribers/${id}`);
  const top = found => summary(page, found, brokerOf(described, found.config));

  if (!tab) {
    const { load, draw } = activity(page, id, read);
    return page.show(id, crumb('#/', 'Subscribers'), page.live(load, data => [top(data.found), links(), draw(data)], 2));
  }
  // Parked messages, dead letters and history outlive their subscriber.
  const readIfAny = () => read().catch(failure => failure.status === 404 ? null : Promise.reject(failure));
  return page.show(id, crumb('#/', 'Subscribers'),
    page.live(readIfAny, found => found ? top(found) : heading([id, badge('deleted')]), 2),
    links(),
    { 'dead-letters': deadLetters, parked, tail, find, settings, history }[tab](page, id));
}

function summary(page, found, broker) {
  const { id, state } = found;
  const started = state.code === 2;
  const trouble = diagnose(page, { id, ...state, blockedMessages: state.blockedKeys });
  const answer = state.errorMessage !== state.reason && isAdmin() && state.errorMessage;
  return [
    heading([id, badge(state.phase)],
      started ? stop(page, id) : start(page, id, '.primary'),
      isAdmin() && [
        linkButton(path`#/subscribers/${id}/edit`, 'Edit'),
        scale(page, found),
        !broker || broker.seek ? seek(page, id, started) : unavailable('Seek', `${broker.title} has no positions to go to.`),
        linkButton(withQuery('#/new-subscriber', { copy: id }), 'Duplicate'),
        remove(id, started),
      ]),
    h('.notices',
      trouble
        ? notice(trouble.tone,
          h('div', h('strong', trouble.problem), state.errorCode != null && h('span.tag', `code ${state.errorCode}`), answer && h('pre', answer), h('p', trouble.advice)),
          h('.actions', trouble.actions))
        : state.reason && notice(state.rollingEdit?.halted ? 'warn' : 'info', sentence(state.reason)),
      state.seek && !state.seek.doneAt && notice('info', `A seek to ${state.seek.position} waits until ${started ? 'a worker can carry it out' : 'its next start'}.`),
      state.warning && notice('idle', sentence(state.warning))),
  ];
}
