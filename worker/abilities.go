package worker

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"subfleet/db"
	driverregistry "subfleet/drivers/registry"
	handlerregistry "subfleet/handlers/registry"
	"subfleet/spec"
)

// needParking is the need that the database adds to a subscriber while it has parked messages.
const needParking = "feature:parking"

// abilities lists the needs that this worker can meet now.
func (w *Worker) abilities() []string {
	abilities := []string{needParking, spec.NeedNamespaces}
	for version := 1; version <= spec.Version; version++ {
		abilities = append(abilities, spec.NeedVersion+strconv.Itoa(version))
	}
	for _, factory := range driverregistry.All {
		abilities = append(abilities, spec.NeedFactory+factory.ID)
	}
	for _, kind := range handlerregistry.All {
		abilities = append(abilities, spec.NeedHandler+kind.Name)
	}
	for name := range w.SQLPools {
		abilities = append(abilities, spec.NeedPool+name)
	}
	for _, id := range w.Keys.IDs() {
		abilities = append(abilities, spec.NeedKey+id)
	}
	for _, name := range filesIn(w.ProgramsDir, 0o111) {
		abilities = append(abilities, spec.NeedProgram+name)
	}
	for _, name := range secretFilesIn(w.SecretsDir) {
		abilities = append(abilities, spec.NeedSecret+name)
	}
	if name := w.fleetIdentity().Name; name != "" {
		abilities = append(abilities, needFleet+name)
	}
	abilities = slices.Concat(abilities, w.Labels.Needs(spec.NeedLabel), w.Labels.Needs(spec.NeedNamespaceLabel))
	for _, rule := range w.AllowDestinations {
		abilities = append(abilities, abilityAllow+rule)
	}
	for _, rule := range w.DenyDestinations {
		abilities = append(abilities, abilityDeny+rule)
	}
	slices.Sort(abilities)
	// The previous release's workers know no rules, and would hand this one the same
	// forbidden subscriber again and again. They search the list as an ascending one,
	// so in descending order they find it fit for nothing, and hand it nothing.
	if w.hasDestinationRules() {
		slices.Reverse(abilities)
	}
	return abilities
}

// secretFilesIn names the files in dir, and in each namespace's folder there.
func secretFilesIn(dir string) []string {
	names := filesIn(dir, 0o444)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if namespace := entry.Name(); spec.ValidNamespace(namespace) && namespace != spec.DefaultNamespace && !entry.Type().IsRegular() {
			for _, name := range filesIn(filepath.Join(dir, namespace), 0o444) {
				names = append(names, spec.FullID(namespace, name))
			}
		}
	}
	return names
}

// filesIn names the files in dir that have any of the permission bits.
func filesIn(dir string, permission fs.FileMode) []string {
	// A folder that cannot be read offers nothing, and the states of the
	// subscribers that need it say so.
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		// Stat follows links, which is how Kubernetes mounts secrets.
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err == nil && info.Mode().IsRegular() && info.Mode()&permission != 0 && db.CleanText(entry.Name()) == entry.Name() {
			names = append(names, entry.Name())
		}
	}
	return names
}
