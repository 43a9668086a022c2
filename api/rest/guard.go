package rest

import (
	"strconv"
	"strings"
)

// Guard makes a write conditional.
type Guard struct {
	IfMatch string `header:"If-Match" doc:"The ETag of a read. If the object has changed since, the answer is 412."`
}

// Revisions returns those of which the write expects one, or nil for any.
func (g Guard) Revisions() []int64 {
	if g.IfMatch == "" || g.IfMatch == "*" {
		return nil
	}
	// Not nil, so that a tag that is not ours matches nothing.
	revisions := []int64{}
	for tag := range strings.SplitSeq(g.IfMatch, ",") {
		// nginx marks a tag as weak when it compresses the answer.
		if revision, err := strconv.ParseInt(strings.Trim(tag, ` W/"`), 10, 64); err == nil {
			revisions = append(revisions, revision)
		}
	}
	return revisions
}
