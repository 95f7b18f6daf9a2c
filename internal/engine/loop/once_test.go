package loop

import (
	"strings"
	"testing"
)

func TestAStandingEventIsRecordedOnce(t *testing.T) {
	var standing standingEvents
	for i, sync := range []struct {
		says, recorded string
		failed, stands bool
	}{
		{says: "a a b", recorded: "a b", stands: true},
		{says: "b c", recorded: "c", stands: true},
		{failed: true, stands: true},
		{says: "a b", recorded: "a", stands: true},
		{},
		{says: "b", recorded: "b", stands: true},
	} {
		var recorded []string
		for message := range strings.FieldsSeq(sync.says) {
			if standing.add(standingEvent{message: message}) {
				recorded = append(recorded, message)
			}
		}
		if stands := standing.endSync(sync.failed); strings.Join(recorded, " ") != sync.recorded || stands != sync.stands {
			t.Errorf("sync %d recorded %q, and some stand: %v", i, recorded, stands)
		}
	}
}
