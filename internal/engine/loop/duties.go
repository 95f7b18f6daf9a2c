package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// Missing is a controller of an incumbent's that flyball does not run, although nobody has named it as unwanted.
type Missing struct {
	Controller string `json:"controller"`
	Reason     string `json:"reason"`
	Remedy     string `json:"remedy"`
}

// Explain adds the remedies.
func (s Slice) Explain(missing []claim.Missing) []Missing {
	var explained []Missing
	for _, m := range missing {
		remedy := "mend that"
		if m.Fault == "" {
			remedy = cmp.Or(s.Remedies[m.Controller], "run it in a slice")
		}
		explained = append(explained, Missing{Controller: m.Controller, Reason: m.Reason(), Remedy: remedy + ", or name it in --unwanted"})
	}
	return explained
}

// duties returns the duties of each Lease that the slice guards.
func (s Slice) duties() map[string]claim.Duties {
	duties := map[string]claim.Duties{}
	for _, controller := range slices.Sorted(maps.Keys(s.Incumbents)) {
		lease := s.Incumbents[controller].String()
		if assumed, given := s.Duties[lease]; given {
			duties[lease] = claim.Duties{Controllers: assumed}
		} else {
			duties[lease] = claim.Duties{Controllers: append(duties[lease].Controllers, controller), Exact: true}
		}
	}
	return duties
}

// Missing returns what no process runs, by the namespace/name of each incumbent's Lease that this one guards.
func (e *Engine) Missing() map[string][]Missing {
	found := e.process.Missing()
	missing := map[string][]Missing{}
	for _, in := range e.Incumbents {
		missing[in.String()] = e.Explain(found[in.String()])
	}
	return missing
}

// ErrPartlyEquipped marks a controller whose settings leave out some of the work that the incumbent usually does.
var ErrPartlyEquipped = errors.New("it does only part of its work")

// The pauses between checks of a controller's equipment, after it has passed and after it has failed.
const equippedCheck, unequippedCheck = 30 * time.Second, 2 * time.Second

func (r *runner) checkEquipment() (pause time.Duration) {
	err := r.Equipped()
	_, assumed := r.engine.Duties[r.engine.Incumbents[r.Name].String()]
	partial := errors.Is(err, ErrPartlyEquipped)
	r.health.SetPartial(partial)
	if partial && !assumed {
		err = nil // The incumbent would do no more with the same command line.
	}
	r.ability.SetUnable("equipment", err)
	if err != nil {
		return unequippedCheck
	}
	return equippedCheck
}

func (r *runner) keepCheckingEquipment(ctx context.Context) {
	for pause := unequippedCheck; signal.Sleep(ctx, pause, nil); {
		pause = r.checkEquipment()
	}
}

func (r *runner) readFiles() {
	err := r.ReadFiles()
	r.health.SetUnread(err)
	r.ability.SetUnable("files", err)
}

// awaitFiles returns once the controller's files have been read. A file that goes bad later does not stop a running instance.
func (r *runner) awaitFiles(ctx context.Context) {
	for r.health.Report().Unread != "" && signal.Sleep(ctx, unequippedCheck, nil) {
		r.readFiles()
	}
}

var errSlowFill = fmt.Errorf("its caches have not filled in %v", claim.FillPatience)
