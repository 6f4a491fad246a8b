package trace

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/model"
)

const swfTail = " -1 -1 8 -1 -1 1 7 1 3 -1 -1 -1 -1\n"

func names(got *Trace) (all []string) {
	for _, task := range got.Tasks {
		all = append(all, task.Name)
	}
	return all
}

func TestWindows1252KeepsItsFigures(t *testing.T) {
	got := read(t, "submitted;duration;name\r\n0;1\xa0234,5;zo\xeb\r\n1;2;zo\xe9\r\n2;\x96;x\r\n")
	assert.Equal(t, 1234500*time.Millisecond, got.Tasks[0].Duration)
	assert.NotEqual(t, got.Tasks[0].Name, got.Tasks[1].Name)
	assert.Equal(t, map[string]int{"no run time": 1}, got.Skipped)
	assert.Equal(t, []string{"zo\xeb"}, names(read(t, strings.Replace(ghJob, "test", "zo\xeb", 1))))
	for _, unit := range []string{"\xb5s", "µs", "μs"} {
		assert.Equal(t, 5*time.Microsecond, read(t, "submitted,duration ("+unit+")\n0,5").Tasks[0].Duration)
	}
}

func TestSlurmsSpellingsOfMemory(t *testing.T) {
	got := read(t, "JobID|Submit|Elapsed|NCPUS|ReqMem\n1|0|1|2|4G\n2|1|1|2|2147486648Mn\n3|2|1|2|0?\n")
	require.Len(t, got.Tasks, 3)
	for i, want := range []model.Bytes{4 * model.GiB, 6000 * model.MiB, 0} {
		assert.Equal(t, want, got.Tasks[i].Resources.Memory)
	}
	assert.NoError(t, got.SizeErr)
}

func TestASizeThatCannotBeReadLeavesItsRowIn(t *testing.T) {
	for text, want := range map[string]string{
		"submitted,duration,cpus\n0,1,many": `line 2: column "cpus" holds "many"`,
		"submitted,duration,mem\n0,1,4XB":   `line 2: column "mem" holds "4XB"`,
		"submitted,duration,mem\n0,1,512":   "memory_mib",
		"1 0 5 1 x" + swfTail:               `line 1: column "processors" holds "x"`,
	} {
		got := read(t, text)
		assert.Equal(t, time.Second, got.Tasks[0].Duration)
		assert.Zero(t, got.Tasks[0].Resources)
		assert.ErrorContains(t, got.SizeErr, want)
		assert.Contains(t, strings.Join(got.Notes, "\n"), want)
	}
	assert.NoError(t, read(t, "submitted,duration,cpus\n0,1,many\n"+strings.Repeat("0,1,2\n", 9)).SizeErr, "a tenth is allowed")
}

func TestOtherCellsLeaveTheirRowIn(t *testing.T) {
	for _, text := range []string{
		"submitted,duration,start,end,name,name\n0,1,soon,late,a,b\n1,1,,,a,b",
		"submitted;duration;mem\n0;2,5;1.5G\n1;1.234;2G",
		"1 0 5 1 4" + swfTail + "2 0 x 1 4 x\n",
		apiJob + strings.NewReplacer(`"id":1`, `"id":{}`, `"build"`, "7", `"completed"`, "[]").Replace(apiJob),
	} {
		assert.Len(t, read(t, text).Tasks, 2, text)
	}
}

func TestMoreThanATenthOfUnreadableRowsStopsTheReading(t *testing.T) {
	const head, job = "name,submitted,duration\n", `{"started_at":"2025-03-13T15:05:00Z","completed_at":"2025-03-13T15:06:00Z"}`
	for _, c := range []struct{ head, good, bad, want string }{
		{head, "a,0,1\n", "a,0,long\n", `line 3: column "duration" holds "long": unreadable run time`},
		{head, "a,0,1\n", "a,soon,1\n", `line 3: column "submitted" holds "soon": unreadable time`},
		{head, "a,0,1\n", "a,0,1,5\n", `line 3: "a,0,1,5": more cells than the header`},
		{head, "a,0,1\n", "a;0;1\n", `line 3: "a;0;1": too few fields`},
		{"", "-1 0 5 1 4" + swfTail, "2 0 5 x 4" + swfTail, `line 2: column "run time" holds "x"`},
		{"", "-1 0 5 1 4" + swfTail, "2 0 5 1\n", `line 2: "2 0 5 1": too few fields`},
		{"", job, `{"started_at":"soon","completed_at":null}`, `job 2: column "started_at" holds "soon"`},
	} {
		text := c.head + c.good + c.bad + strings.Repeat(c.good, 7)
		_, err := Read("f", strings.NewReader(text))
		require.ErrorContains(t, err, "1 of 9 rows cannot be read")
		require.ErrorContains(t, err, c.want)
		got := read(t, text+c.good)
		assert.Len(t, got.Tasks, 9)
		assert.Contains(t, strings.Join(got.Notes, "\n"), c.want)
	}
}

func TestStrayQuotesJoinNothing(t *testing.T) {
	const sacct = "JobID|JobName|Submit|Elapsed\n1|\"a|0|1\n2|b|1|1\n3|c\"|2|1\n4|d|3|1\n"
	for _, separator := range []string{"|", ",", ";", "\t"} {
		assert.Equal(t, []string{`"a`, "b", `c"`, "d"}, names(read(t, strings.ReplaceAll(sacct, "|", separator))))
	}
	for text, want := range map[string][]string{
		"Submit|Elapsed|JobName\n0|1|\"a\n1|1|b\n2|1|c\"\n":          {`"a`, "b", `c"`},
		"JobName|Comment|Submit|Elapsed\n\"a|b\"|0|1\n":              {`"a`},
		"JobName|Submit|Elapsed|\na|b|0|1|\n":                        {"a|b"},
		"name|submitted|duration\n\"a|b\"|0|1\n\"c\nd\"|1|1\n":       {"a|b", "c\nd"},
		"submitted,duration,name\n0,1,\"a\nb, c, d\"\n1,1,5\" disk":  {"a\nb, c, d", `5" disk`},
		"submitted,duration,name\n=\"0\",1,\"a,b\"\n1,1, \"c,d\" \n": {"a,b", "c,d"},
	} {
		assert.Equal(t, want, names(read(t, text)), text)
	}
}

func TestAColumnThatRepeatsOnRowsThatDifferIsNoID(t *testing.T) {
	const airflow = "id,submit,runtime,dag,task_id\n1,0,5,a,1\n2,0,5,a,2\n3,0,5,b,1\n4,0,5,b,2\n"
	for text, want := range map[string]int{
		airflow:                 4,
		airflow + "4,0,5,b,2\n": 4,
		"job_id,submit,runtime\n1,0,5\n1,0,5\n1,9,5\n":                      3,
		"task_id,submit,runtime\nload,0,5\nload.users,1,5\n":                2,
		"JobID|Submit|End|Elapsed\n1|0|Unknown|3\n1|0|5|5\n1|0|5|5\n":       1,
		"JobID|Submit|Elapsed\n1.0|0|5\n1|0|5\n2.batch|0|5\n3_1.extern|0|5": 1,
		"1 0 5 1 4" + swfTail + "1 9 5 1 4" + swfTail:                       2,
	} {
		assert.Len(t, read(t, text).Tasks, want, text)
	}
}

func TestEpochTimesInStandardWorkloadFormat(t *testing.T) {
	for _, head := range []string{"", "; UnixStartTime: 0\n", "; UnixStartTime: 1741878245\n"} {
		got := read(t, head+"1 1741878245 5 1 4"+swfTail)
		assert.Equal(t, moment, got.Tasks[0].Submitted)
		assert.Empty(t, got.Notes)
	}
	assert.Contains(t, read(t, "1 60 5 1 4"+swfTail).Notes[0], "1970")
	assert.Equal(t, int64(1_200_000_000), read(t, "; UnixStartTime: 1000000000\n1 200000000 5 1 4"+swfTail).Tasks[0].Submitted.Unix())
}
