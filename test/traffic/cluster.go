package traffic

import (
	"context"
	"slices"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// NewClusterStream makes an empty stream that is replicated over a cluster.
func NewClusterStream(t servers.T, factory string, cluster *servers.Cluster) *Stream {
	t.Helper()
	s := Name(t, factory, cluster.Nodes[0])
	s.Cluster = cluster
	cluster.Create(t, s.Name)
	return s
}

// PublishAround makes Publish try again at once, without the failed node. A
// pause in deliveries is then the subscriber's, and not the publisher's.
func (s *Stream) PublishAround(failed *servers.Broker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failedNode = failed
	if s.cancelAttempt != nil {
		s.cancelAttempt()
	}
}

// beginAttempt returns the brokerConnection to publish with.
func (s *Stream) beginAttempt(cancel context.CancelFunc) fleet.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelAttempt = cancel
	if s.Broker == nil {
		return nil
	}
	connection := s.Connection(s.Broker.URL)
	if s.failedNode != nil {
		connection["urls"] = slices.DeleteFunc(slices.Clone(s.Cluster.URLs), func(url string) bool { return url == s.failedNode.URL })
	}
	return connection
}
