package cronjob

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

func at(text string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04Z07:00", text)
	return t
}

func mustParse(t *testing.T, text, zone string) schedule {
	t.Helper()
	s, err := parseSchedule(batchv1.CronJobSpec{Schedule: text, TimeZone: &zone}, time.UTC)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAround(t *testing.T) {
	const newYork = "America/New_York"
	tests := []struct{ name, schedule, zone, since, now, latest, next string }{
		{"not yet", "0 9 * * *", "Asia/Tokyo", "2026-01-01 09:00+09:00", "2026-01-02 08:59+09:00", "", "2026-01-02 09:00+09:00"},
		{"on the dot", "0 9 * * *", "Asia/Tokyo", "2026-01-01 09:00+09:00", "2026-01-02 09:00+09:00", "2026-01-02 09:00+09:00", "2026-01-03 09:00+09:00"},
		{"keeps the local hour in spring", "0 9 * * *", newYork, "2026-03-07 09:00-05:00", "2026-03-08 09:00-04:00", "2026-03-08 09:00-04:00", "2026-03-09 09:00-04:00"},
		{"a skipped hour has no run", "30 2 * * *", newYork, "2026-03-07 02:30-05:00", "2026-03-08 12:00-04:00", "", "2026-03-09 02:30-04:00"},
		{"a repeated hour runs once", "30 1 * * *", newYork, "2026-10-31 01:30-04:00", "2026-11-01 01:45-04:00", "2026-11-01 01:30-04:00", "2026-11-01 01:30-05:00"},
		{"and then again", "30 1 * * *", newYork, "2026-11-01 01:30-04:00", "2026-11-01 01:45-05:00", "2026-11-01 01:30-05:00", "2026-11-02 01:30-05:00"},
		{"a skipped midnight", "0 0 * * *", "America/Santiago", "2026-09-05 00:00-04:00", "2026-09-06 12:00-03:00", "", "2026-09-07 00:00-03:00"},
		{"the old prefix wins", "CRON_TZ=Asia/Tokyo 0 9 * * *", "UTC", "2026-01-01 01:00Z", "2026-01-02 01:00Z", "2026-01-02 00:00Z", "2026-01-03 00:00Z"},
		{"working days, on a Sunday", "*/5 9-17 * * 1-5", "UTC", "2020-01-01 00:00Z", "2026-01-04 12:00Z", "2026-01-02 17:55Z", "2026-01-05 09:00Z"},
		{"leap day", "0 0 29 2 *", "UTC", "1970-01-01 00:00Z", "2027-01-01 00:00Z", "2024-02-29 00:00Z", "2028-02-29 00:00Z"},
		{"an interval keeps its phase", "@every 90m", "UTC", "2026-01-01 00:00Z", "2026-01-01 05:00Z", "2026-01-01 04:30Z", "2026-01-01 06:00Z"},
		{"a last run in the future", "@hourly", "UTC", "2026-01-02 00:00Z", "2026-01-01 00:00Z", "", "2026-01-02 01:00Z"},
		{"never", "0 0 31 2 *", "UTC", "2020-01-01 00:00Z", "2026-01-01 00:00Z", "", ""},
	}
	for _, tt := range tests {
		if latest, next := mustParse(t, tt.schedule, tt.zone).around(at(tt.since), at(tt.now)); !latest.Equal(at(tt.latest)) || !next.Equal(at(tt.next)) {
			t.Errorf("%s: got %v and %v, want %q and %q", tt.name, latest, next, tt.latest, tt.next)
		}
	}
}

func TestAroundAgreesWithWalking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"UTC", "Europe/London", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"} {
		for _, text := range []string{"*/20 * * * *", "30 1 * * *", "15 2 * * *", "0 0 * * 0", "5 4 1,15 * 3", "0 0-3 * * *"} {
			s := mustParse(t, text, zone)
			for _, change := range []string{"03-29", "04-04", "09-06", "10-03", "10-25"} {
				for range 6 {
					now := at("2026-" + change + " 00:00Z").Add(time.Duration(random.IntN(30*3600)) * time.Second)
					since := now.Add(-time.Duration(random.IntN(72*3600)) * time.Second)
					var want time.Time
					for next := s.next(since); !next.After(now); next = s.next(next) {
						want = next
					}
					if got, _ := s.around(since, now); !got.Equal(want) {
						t.Errorf("%q in %s from %v to %v: got %v, want %v", text, zone, since, now, got, want)
					}
				}
			}
		}
	}
}

type counting struct {
	cron.Schedule
	calls *int
}

func (c counting) Next(t time.Time) time.Time { *c.calls++; return c.Schedule.Next(t) }

func TestAHugeGapIsCheap(t *testing.T) {
	s, calls, now := mustParse(t, "* * * * *", "UTC"), 0, at("2026-01-01 00:00Z")
	s.Schedule = counting{s.Schedule, &calls}
	if latest, _ := s.around(time.Time{}, now); !latest.Equal(now) || calls > 40 {
		t.Errorf("got %v in %d steps", latest, calls)
	}
}
