package kafka

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"subfleet/drivers"
)

// signature is the metadata of a commit. A member commits as soon as it gets a
// partition, so the group's offsets say which fleet each member belongs to.
type signature struct {
	fleet, member string
	// firstTopicID is the topic's entry in idsNote.
	firstTopicID string
}

const signatureTag = "subfleet"

func (s signature) String() string {
	// A member's id holds its instance id, which has no spaces.
	return strings.Join([]string{signatureTag, s.fleet, s.member, s.firstTopicID}, " ")
}

// parseSignature returns the zero value for the metadata of any other client.
func parseSignature(metadata string) signature {
	parts := strings.Split(metadata, " ")
	if len(parts) < 4 || parts[0] != signatureTag {
		return signature{}
	}
	return signature{parts[1], parts[2], parts[3]}
}

func firstTopicIDIn(offsets map[int32]kadm.Offset) string {
	for _, offset := range offsets {
		if id := parseSignature(offset.Metadata).firstTopicID; id != "" {
			return id
		}
	}
	return ""
}

// refuseOtherFleet fails if a member under one of our replicas' names is another
// fleet's. Joining would evict it, and it would come back and evict ours.
func (g *group) refuseOtherFleet(described kadm.DescribedGroup, offsets kadm.Offsets) error {
	foreign := map[string]bool{}
	offsets.Each(func(offset kadm.Offset) {
		if signed := parseSignature(offset.Metadata); signed.member != "" && signed.fleet != g.sub.Fleet.ID {
			foreign[signed.member] = true
		}
	})
	for _, member := range described.Members {
		if _, ours := g.replicaOf(member); ours && foreign[member.MemberID] {
			return failure(fmt.Errorf("%w, or wait out sessionTimeout if that fleet has just ended", drivers.ErrOtherFleet),
				"%s is in group %s from %s", *member.InstanceID, g.name, strings.TrimPrefix(member.ClientHost, "/"))
		}
	}
	return nil
}
