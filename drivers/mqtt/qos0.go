package mqtt

import "context"

// A message travels at the lower of its publisher's QoS and the subscription's. So
// one that comes at QoS 0 shows that the session cannot be relied on to keep them all.

const (
	qos0Warning = "messages are published at QoS 0, which the broker need not keep or repeat; publish at QoS 1"
	qos0Gap     = "the subscriber was away, and " + qos0Warning
)

// noticeQoS0 takes a live message that came at QoS 0.
func (s *session) noticeQoS0() {
	if s.sawQoS0.Swap(true) || s.note.ClientID == "" {
		return
	}
	s.note.SawQoS0 = true
	if err := s.sub.Notes.Save(context.Background(), noteName(s.sub.Replica), s.note); err != nil {
		s.sub.Log.Warn("cannot record that messages are published at QoS 0", "error", err)
	}
}

// Warning implements drivers.Warner.
func (c *consumer) Warning() string {
	if c.sessions[0].sawQoS0.Load() {
		return qos0Warning
	}
	return ""
}
