package drivers

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const replicaMark = "-r"

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// DurableName is the default name of a subscriber's group, durable or client.
// Brokers store positions under it, so it must never change between releases.
// An id that some broker would refuse gets a hash, which keeps names distinct.
func (s Subscription) DurableName() string {
	prefix := "subfleet-"
	if s.Fleet.Name != "" {
		// A fleet's name has no underscore, so no two fleets share a name here.
		prefix = "subfleet_" + s.Fleet.Name + "_"
	}
	safe := unsafeInName.ReplaceAllString(s.Subscriber, "_")
	if safe == s.Subscriber {
		return prefix + safe
	}
	sum := sha256.Sum256([]byte(s.Subscriber))
	return fmt.Sprintf("%s%s-%x", prefix, safe, sum[:4])
}

// ReplicaName is the identity that each owner of this replica takes over.
func (s Subscription) ReplicaName() string {
	return s.DurableName() + replicaMark + strconv.Itoa(s.Replica)
}

// ReplicaOf says which of this subscriber's replicas has a name, if any has.
func (s Subscription) ReplicaOf(name string) (replica int, ours bool) {
	number, ours := strings.CutPrefix(name, s.DurableName()+replicaMark)
	replica, err := strconv.Atoi(number)
	return replica, ours && err == nil
}
