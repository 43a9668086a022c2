package mqtt

import (
	"context"
	"fmt"
	"time"

	"subfleet/drivers"
	"subfleet/message"
)

// Mosquitto saves a session without its shared subscriptions. After a restart it
// resumes the session, but has queued nothing until a replica subscribes again.
// Only its uptime shows that.

const (
	brokerStartNote = "mqtt-broker-start"
	uptimeTopic     = "$SYS/broker/uptime"
	// uptimeSlack allows for an uptime that is published every 10 s, and for workers' clocks.
	uptimeSlack   = 30 * time.Second
	uptimeTimeout = 2 * time.Second
	restartGap    = "Mosquitto has restarted, and forgets shared subscriptions when it does; it kept none of what was published from then until now"
)

// noticeRestart records when the broker started. With reliedOn, it counts a gap if that has changed.
func (s *subscriber) noticeRestart(ctx context.Context, reliedOn bool) error {
	uptime, err := s.readUptime(ctx)
	if err != nil {
		// Other brokers have no such topic.
		s.Log.Debug("cannot read the broker's uptime", "error", err)
		return nil
	}
	started := time.Now().Add(-uptime)
	var former time.Time
	known, err := s.Notes.Load(ctx, brokerStartNote, &former)
	if err != nil || known && started.Sub(former) < uptimeSlack {
		return err
	}
	if known && reliedOn {
		s.Events.Gap(0, restartGap)
	}
	return s.Notes.Save(ctx, brokerStartNote, started)
}

// readUptime uses a connection of its own, since some brokers hang up on a forbidden topic.
func (s *subscriber) readUptime(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, uptimeTimeout)
	defer cancel()
	topics := &Topics{Filters: []string{uptimeTopic}, Retained: retainedAlways, CleanSession: true}
	c := &consumer{Inbox: drivers.NewInbox(2, bufferSize)}
	if err := s.visit(ctx, c, topics, filterChange{subscribe: topics.Filters}); err != nil {
		return 0, err
	}
	defer c.abandon()
	// The uptime is retained, so it has come by now or never will.
	cancel()
	var received [1]message.Message
	if _, err := c.Receive(ctx, received[:]); err != nil {
		return 0, err
	}
	var seconds int64
	_, err := fmt.Sscanf(string(received[0].Body), "%d seconds", &seconds)
	return time.Duration(seconds) * time.Second, err
}
