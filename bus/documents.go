package bus

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"subfleet/internal/setting"
)

// The rights that a client can have on a private topic.
const (
	Publish   = "publish"
	Subscribe = "subscribe"
	Call      = "call"
	Expose    = "expose"
)

// AllRights lists them.
var AllRights = []string{Publish, Subscribe, Call, Expose}

const (
	maxIDBytes   = 200
	maxTextBytes = 2000
	// maxHashCost keeps an imported hash from taking minutes to check.
	maxHashCost = 14
)

// CheckTopicID says what is wrong with a topic's id, in words that follow its name.
func CheckTopicID(id string) error {
	if id == "" || id == "." || id == ".." || len(id) > maxIDBytes || !utf8.ValidString(id) ||
		strings.ContainsFunc(id, unicode.IsControl) || strings.TrimSpace(id) != id {
		return fmt.Errorf("%q is not valid: an id has 1 to %d bytes of text, with no control characters and no space at either end",
			setting.Shorten(id), maxIDBytes)
	}
	return nil
}

// CheckClientID is CheckTopicID for a client.
func CheckClientID(id string) error {
	if strings.Contains(id, ":") {
		return errors.New("cannot hold a colon, at which credentials are split")
	}
	return CheckTopicID(id)
}

// Topic is a declared topic. One that is not declared is private.
type Topic struct {
	ID          string `json:"id,omitempty" doc:"What publishers and subscribers call it."`
	Name        string `json:"name,omitempty" doc:"A name for people."`
	Description string `json:"description,omitempty" doc:"What it is for."`
	Public      bool   `json:"public,omitempty" doc:"Every client may use it. Otherwise a client needs a right."`
}

// Check implements setting.Checker.
func (t *Topic) Check() setting.Problems {
	return checkIdentity(CheckTopicID(t.ID), t.Name, t.Description)
}

func checkIdentity(idFault error, name, description string) (problems setting.Problems) {
	if idFault != nil {
		problems.Add("id", "%s", idFault)
	}
	for i, text := range []string{name, description} {
		if len(text) > maxTextBytes || strings.ContainsRune(text, 0) {
			problems.Add([]string{"name", "description"}[i], "must be at most %d bytes, with no NUL", maxTextBytes)
		}
	}
	return problems
}

// Client is a program that uses the bus, with all that it may do and receives.
type Client struct {
	ID             string         `json:"id,omitempty" doc:"What it calls itself, and the user of its credentials."`
	Name           string         `json:"name,omitempty" doc:"A name for people, and Flexberry's SenderName."`
	Description    string         `json:"description,omitempty" doc:"What it is for."`
	Address        string         `json:"address,omitempty" doc:"The HTTP address at which it is called back and answers calls."`
	Password       string         `json:"password,omitempty" doc:"Stored as a hash. Reads show ********, and writing that keeps it."`
	PasswordHash   string         `json:"passwordHash,omitempty" doc:"A bcrypt hash, in place of password."`
	SealedPassword string         `json:"sealedPassword,omitempty" doc:"The hash as an export writes it, sealed with the encryption key."`
	Admin          bool           `json:"admin,omitempty" doc:"It may act as any client, and use Rembus's administration and the DES routes."`
	Rights         Rights         `json:"rights,omitzero" required:"false" doc:"What it may do on private topics."`
	Subscriptions  []Subscription `json:"subscriptions,omitempty" doc:"Topics of which it gets a copy of each message. Removing one discards its queue."`
	Exposes        []string       `json:"exposes,omitempty" doc:"Topics whose Rembus calls it answers."`
}

// Rights lists topics by what may be done on them.
type Rights struct {
	Publish   []string `json:"publish,omitempty" doc:"Topics that it may publish to."`
	Subscribe []string `json:"subscribe,omitempty" doc:"Topics that it may receive."`
	Call      []string `json:"call,omitempty" doc:"Topics that it may call."`
	Expose    []string `json:"expose,omitempty" doc:"Topics whose calls it may answer."`
}

// Of returns the list for one of AllRights.
func (r *Rights) Of(right string) *[]string {
	return map[string]*[]string{Publish: &r.Publish, Subscribe: &r.Subscribe, Call: &r.Call, Expose: &r.Expose}[right]
}

// Subscription is a client's queue for one topic.
type Subscription struct {
	Topic         string   `json:"topic,omitempty" doc:"A declared topic."`
	ExpiresAt     string   `json:"expiresAt,omitempty" doc:"An RFC 3339 time from which there are no new copies and no callbacks. Stored copies stay."`
	MaxMessages   int64    `json:"maxMessages,omitempty" min:"1" doc:"With this many waiting, publishing to the topic is refused. Left out, 1000000."`
	Callback      Encoding `json:"callback,omitempty" enum:"body,envelope,flexberry,rembus" doc:"Post each copy to the client's address, in this form. Left out, the client pulls."`
	Configuration string   `json:"configuration,omitempty" doc:"A configuration with more settings for the callback, such as headers, TLS or a time-out."`
	Suspended     bool     `json:"suspended,omitempty" doc:"Shows that the client lacks the right to subscribe. Writing it accepts that."`
}

// Check implements setting.Checker.
func (s *Subscription) Check() (problems setting.Problems) {
	// It is kept in UTC, where its year must still have four digits.
	if at := s.Expiry(); s.ExpiresAt != "" && (at == nil || at.UTC().Year() < 0 || at.UTC().Year() > 9999) {
		problems.Add("expiresAt", "is not a time such as 2030-01-31T08:00:00Z")
	}
	if s.Configuration != "" && s.Callback == "" {
		problems.Add("configuration", "has no use without callback")
	}
	return problems
}

// Expiry is nil for none.
func (s *Subscription) Expiry() *time.Time {
	if at, err := time.Parse(time.RFC3339, s.ExpiresAt); err == nil {
		return &at
	}
	return nil
}

// SetExpiry writes the time as precisely as it is stored.
func (s *Subscription) SetExpiry(at *time.Time) {
	if s.ExpiresAt = ""; at != nil {
		s.ExpiresAt = at.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)
	}
}

// Check implements setting.Checker.
func (c *Client) Check() setting.Problems {
	problems := checkIdentity(CheckClientID(c.ID), c.Name, c.Description)
	if address, err := setting.URL(c.Address).ParseHTTP(); c.Address != "" && err != nil {
		problems.Add("address", "%s", err)
	} else if c.Address != "" && (address.User != nil || setting.URL(c.Address).Ambiguous() || strings.ContainsAny(c.Address, "?#") || len(c.Address) > maxTextBytes) {
		problems.Add("address", "takes only a host and a path, with any @ as %%40; put a callback's credentials in its configuration")
	}
	switch cost, err := bcrypt.Cost([]byte(c.PasswordHash)); {
	case len(c.Password) > MaxPasswordBytes:
		problems.Add("password", "is longer than %d bytes", MaxPasswordBytes)
	case c.SealedPassword != "" && c.Password+c.PasswordHash != "":
		problems.Add("sealedPassword", "cannot be given with password or passwordHash")
	case c.PasswordHash == "":
	case c.Password != "":
		problems.Add("passwordHash", "cannot be given with password")
	case err != nil || cost > maxHashCost || len(c.PasswordHash) != 60 || strings.ContainsRune(c.PasswordHash, 0):
		problems.Add("passwordHash", "is not a bcrypt hash with a cost of at most %d", maxHashCost)
	}
	seen := map[string]bool{}
	for i, s := range c.Subscriptions {
		path := fmt.Sprintf("subscriptions[%d]", i)
		if seen[s.Topic] {
			problems.Add(path+".topic", "%q is subscribed to twice", setting.Shorten(s.Topic))
		}
		// A Rembus component may subscribe before its address is known.
		if seen[s.Topic] = true; s.Callback != "" && s.Callback != AsRembus && c.Address == "" {
			problems.Add(path+".callback", "needs the client's address")
		}
	}
	return problems
}

// Normal returns a copy in which equal meanings are written alike.
func (c Client) Normal() Client {
	sorted := func(topics []string) []string { return slices.Compact(slices.Sorted(slices.Values(topics))) }
	for _, right := range AllRights {
		*c.Rights.Of(right) = sorted(*c.Rights.Of(right))
	}
	c.Exposes, c.Address = sorted(c.Exposes), strings.TrimSpace(c.Address)
	c.Subscriptions = slices.SortedFunc(slices.Values(c.Subscriptions), func(a, b Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	for i := range c.Subscriptions {
		s := &c.Subscriptions[i]
		if s.SetExpiry(s.Expiry()); s.MaxMessages == DefaultMaxMessages {
			s.MaxMessages = 0
		}
	}
	return c
}

// Masked is the client as reads show it.
func (c Client) Masked() Client {
	c.Address = setting.URL(c.Address).String()
	if c.PasswordHash != "" {
		c.Password, c.PasswordHash = setting.Mask, ""
	}
	return c
}

// Revision changes with what a read shows. A write that names it cannot discard
// the queue of a subscription that was added since the read.
// A client that does not exist has the revision 0.
func (c *Client) Revision() int64 {
	if c == nil {
		return 0
	}
	return revisionOf(c.Masked())
}

// Revision is that of a Client, for a topic.
func (t *Topic) Revision() int64 {
	if t == nil {
		return 0
	}
	return revisionOf(*t)
}

func revisionOf[T Topic | Client](object T) int64 {
	shown, _ := json.Marshal(object) // Text, numbers and truths always marshal.
	sum := sha256.Sum256(shown)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1) // It has 63 bits.
}

// Subscription returns the one to a topic, or nil.
func (c *Client) Subscription(topic string) *Subscription {
	for i := range c.Subscriptions {
		if c.Subscriptions[i].Topic == topic {
			return &c.Subscriptions[i]
		}
	}
	return nil
}

// Unsubscribe refuses a topic that the client is not subscribed to.
func (c *Client) Unsubscribe(topic string) error {
	if c.Subscription(topic) == nil {
		return Refuse(Unknown, "the client %q is not subscribed to %q", c.ID, setting.Shorten(topic))
	}
	c.Subscriptions = slices.DeleteFunc(c.Subscriptions, func(s Subscription) bool { return s.Topic == topic })
	return nil
}

// Grant adds rights on a topic.
func (r *Rights) Grant(topic string, rights ...string) {
	for _, right := range rights {
		*r.Of(right) = append(*r.Of(right), topic)
	}
}

// Withdraw removes rights on a topic.
func (r *Rights) Withdraw(topic string, rights ...string) {
	for _, right := range rights {
		*r.Of(right) = slices.DeleteFunc(*r.Of(right), func(other string) bool { return other == topic })
	}
}
