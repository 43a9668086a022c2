package spec

import (
	"cmp"
	"slices"
	"strings"

	"subfleet/internal/setting"
)

// Each secret belongs to a namespace. A sealed one names it. In the deduced config
// of a subscriber outside the default namespace, so does a file's name: it is
// payments/NAME, or default/NAME if it came from a shared configuration.

// sharing is what a configuration of the default namespace has besides its settings.
type sharing struct {
	SharedWith []string `json:"sharedWith" doc:"Namespaces whose subscribers may reference it, as /namespaces/default/configurations/ID."`
}

// readSharing takes sharedWith out of the settings.
func (c *Configuration) readSharing() setting.Problems {
	written := take(c.fragment.values, "sharedWith")
	if written == nil {
		return nil
	}
	if NamespaceOf(c.ID) != DefaultNamespace {
		return problem("sharedWith", "only a configuration of the namespace default can be shared")
	}
	problems := setting.DecodeValue(object{"sharedWith": written}, &c.sharing)
	for i, namespace := range c.SharedWith {
		if !ValidNamespace(namespace) {
			problems.Add(itemPath("sharedWith", i), "is not the id of a namespace")
		}
	}
	return problems
}

// VisibleIn says whether the subscribers of a namespace may reference it.
func (c *Configuration) VisibleIn(namespace string) bool {
	return NamespaceOf(c.ID) == namespace || slices.Contains(c.SharedWith, namespace)
}

// fragmentFor is its settings as a subscriber of the namespace inherits them.
func (c *Configuration) fragmentFor(namespace string) fragment {
	inherited := c.fragment
	if namespace != DefaultNamespace {
		inherited.values = clone(inherited.values)
		qualifyFiles(inherited.values, NamespaceOf(c.ID))
	}
	if namespace != NamespaceOf(c.ID) {
		configOutline().rewriteSecrets(inherited.values, hidePath)
	}
	return inherited
}

// hidePath leaves only the scheme and host of a URL to be shown. Its path can be
// a secret, as a chat webhook's is, and the namespace that it is shared with may not edit it.
func hidePath(isURL bool, _ string, value any) any {
	found, _ := parseSecret(value)
	found.maskedURL = HostsOnly.URL(cmp.Or(found.maskedURL, found.text))
	if !isURL || !hasMaskedPath(found.maskedURL) {
		return value
	}
	return found.value()
}

func hasMaskedPath(address string) bool { return strings.HasSuffix(address, "/"+setting.Mask) }

func visitSecrets(config object, visit func(isURL bool, path string, found secret)) {
	configOutline().rewriteSecrets(config, func(isURL bool, path string, value any) any {
		found, _ := parseSecret(value)
		visit(isURL, path, found)
		return value
	})
}

func renameFiles(config object, rename func(string) string) {
	configOutline().rewriteSecrets(config, func(_ bool, _ string, value any) any {
		if found, _ := parseSecret(value); found.file != "" {
			return secret{file: rename(found.file)}.value()
		}
		return value
	})
}

func qualifyFiles(config object, namespace string) {
	renameFiles(config, func(name string) string {
		if strings.Contains(name, "/") {
			return name
		}
		return namespace + "/" + name
	})
}

func (s secret) foreignTo(namespace string) bool {
	if folder, _, qualified := strings.Cut(s.file, "/"); qualified {
		return folder != namespace || namespace == DefaultNamespace
	}
	return s.isSharedURL() || s.sealed != "" && splitSealed(s.sealed).namespace != namespace
}

// checkOwnSecrets refuses the secrets of other namespaces, unless reported names them already.
func checkOwnSecrets(own object, namespace string, reported setting.Problems) (problems setting.Problems) {
	visitSecrets(own, func(_ bool, path string, found secret) {
		switch {
		case !found.foreignTo(namespace), slices.ContainsFunc(reported, func(p setting.Problem) bool { return strings.HasSuffix(p.Path, path) }):
		case found.file != "":
			problems.Add(path, "%s", errSecretName)
		default:
			problems.Add(path, "%s", errForeignSecret)
		}
	})
	sortProblems(problems)
	return problems
}

// checkSharedSecrets keeps each secret that was inherited from a shared
// configuration with the address that it has there.
func (s *Subscriber) checkSharedSecrets(configurations map[string]*Configuration, merged object) (problems setting.Problems) {
	namespace, inUse := NamespaceOf(s.ID), map[string]secret{}
	visitSecrets(merged, func(_ bool, path string, found secret) {
		if found.foreignTo(namespace) && !found.isSharedURL() {
			inUse[path] = found
		}
	})
	// The last reference that has a secret is the one that it comes from.
	for _, fullID := range slices.Backward(s.References) {
		if len(inUse) == 0 || NamespaceOf(fullID) == namespace {
			continue
		}
		shared := configurations[fullID].fragmentFor(namespace).values
		moved := divertedSections(shared, merged)
		visitSecrets(shared, func(_ bool, path string, found secret) {
			if used, inherited := inUse[path]; inherited && used == found {
				if delete(inUse, path); moved[section(path)] {
					problems.Add(path, "comes from the shared configuration %q, and goes only to the broker and address that that names; "+
						"leave those as they are, or give a secret of your own", fullID)
				}
			}
		})
	}
	sortProblems(problems)
	return problems
}

// divertedSections is movedSections, but stricter, since the secrets are another's.
// A URL counts in full, and so does whatever decides which server passes for its host.
func divertedSections(shared, merged object) map[string]bool {
	diverted := movedSections(shared, merged)
	for _, changed := range differences(shared, merged, configOutline(), "") {
		path := changed.Path
		if configOutline().at(path).is(setting.KindURL) || strings.HasSuffix(path, ".tls.ca") || strings.HasSuffix(path, ".tls.serverName") {
			diverted[section(path)] = true
		}
	}
	return diverted
}
