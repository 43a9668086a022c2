package mqtt

import (
	"context"
	"strconv"
)

// replicasNote has a key for each replica, beyond the first, that may have a session.
// Asking the broker for one after another would stop at a replica that never connected.
const replicasNote = "mqtt-replicas"

// enlist comes before a replica makes its session.
func (s *subscriber) enlist(ctx context.Context) error {
	if s.Replica == 0 || s.topics.CleanSession {
		return nil
	}
	_, err := s.Notes.Extend(ctx, replicasNote, map[string]string{strconv.Itoa(s.Replica): ""})
	return err
}

// highestEnlisted is 0 if there is none.
func (s *subscriber) highestEnlisted(ctx context.Context) (highest int, err error) {
	var enlisted map[string]string
	_, err = s.Notes.Load(ctx, replicasNote, &enlisted)
	for key := range enlisted {
		replica, _ := strconv.Atoi(key)
		highest = max(highest, replica)
	}
	return highest, err
}
