package spec

import (
	"regexp"
	"strings"
)

// DefaultNamespace always exists, has no limits, and belongs to the fleet's own roles.
const DefaultNamespace = "default"

// A namespace has no underscore, so the names that brokers get for two namespaces always differ.
var validNamespace = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// ValidNamespace says whether a namespace can have this id.
func ValidNamespace(id string) bool { return validNamespace.MatchString(id) }

// FullID is what an object is stored under: its namespace, a slash and its id, or in
// the default namespace its id alone. No id gives the full id of another namespace's object.
func FullID(namespace, id string) string {
	if namespace == DefaultNamespace && !strings.Contains(id, "/") {
		return id
	}
	return namespace + "/" + id
}

// SplitFullID undoes FullID.
func SplitFullID(fullID string) (namespace, id string) {
	if namespace, id, found := strings.Cut(fullID, "/"); found {
		return namespace, id
	}
	return DefaultNamespace, fullID
}

// NamespaceOf returns the namespace of a full id, as the SQL function namespace_of does.
func NamespaceOf(fullID string) string {
	namespace, _ := SplitFullID(fullID)
	return namespace
}

// NameIn is how a namespace names an object: by its id if it is its own, and
// otherwise with the object's namespace before that.
func NameIn(namespace, fullID string) string {
	owner, id := SplitFullID(fullID)
	if owner == namespace {
		return id
	}
	return owner + "/" + id
}

// PlaceIn turns the ids of a file's objects into their full ids in a namespace.
func (f *File) PlaceIn(namespace string) {
	if namespace == DefaultNamespace {
		return
	}
	for _, entry := range f.Configurations {
		entry.Value.PlaceIn(namespace)
	}
	for _, entry := range f.Subscribers {
		entry.Value.PlaceIn(namespace)
	}
	fleetWide := problem("", "belongs to the whole fleet; import it without a namespace")
	for _, entry := range f.Namespaces {
		f.Problems = append(f.Problems, entry.Locate(fleetWide)...)
	}
	for _, entry := range f.BusTopics {
		f.Problems = append(f.Problems, entry.Locate(fleetWide)...)
	}
	for _, entry := range f.BusClients {
		f.Problems = append(f.Problems, entry.Locate(fleetWide)...)
	}
	f.Namespaces, f.BusTopics, f.BusClients = nil, nil, nil
}

// PlaceIn turns its id into its full id in a namespace.
func (c *Configuration) PlaceIn(namespace string) { c.ID = FullID(namespace, c.ID) }

// PlaceIn turns its id and its references into full ids in a namespace.
func (s *Subscriber) PlaceIn(namespace string) {
	s.ID = FullID(namespace, s.ID)
	for i, id := range s.References {
		if !s.ofDefault[i] {
			s.References[i] = FullID(namespace, id)
		}
	}
	// The full id is part of the names at brokers.
	if len(s.ID) > MaxIDBytes {
		s.problems.Add("id", "has %d bytes together with its namespace; the limit is %d", len(s.ID), MaxIDBytes)
	}
}
