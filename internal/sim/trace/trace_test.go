package trace

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/model"
)

const (
	sample = "../../../testdata/traces/sample.csv"
	clean  = "submitted,duration,name,user\n2025-03-13T15:04:05Z,1234.5,zoë,ada\n"

	swf = `; UnixStartTime: 1741878245
2 60 5 0 -1 -1 -1 2 -1 -1 1 -1 1 -1 -1 -1 -1 -1
1  0 5 90 4 -1 -1 8 -1 -1 1 7 1 3 -1 -1 -1 -1
1  0 5 40 4 -1 -1 8 -1 -1 2 7 1 3 -1 -1 -1 -1
1  0 5 90 4 -1 -1 8 -1 -1 1 7 1 3 -1 -1 -1 -1
3 70 5 -1 4 -1 -1 8 -1 -1 5 7 1 3 -1 -1 -1 -1
`
	apiJob = `{"id":1,"name":"build","html_url":"https://github.com/o/r/actions/runs/5/job/1","status":"completed",
		"created_at":"2025-03-13T15:04:05Z","started_at":"2025-03-13T15:05:00Z","completed_at":"2025-03-13T15:06:00Z",
		"steps":[{"name":"step","started_at":"2025-03-13T15:05:00Z","completed_at":"2025-03-13T15:05:01Z"}]}`
	ghJob = `{"databaseId":2,"name":"test","startedAt":"2025-03-13T15:05:05Z","completedAt":"2025-03-13T15:05:35Z"}`
)

var moment = time.Date(2025, time.March, 13, 15, 4, 5, 0, time.UTC)

func read(t *testing.T, text string) *Trace {
	t.Helper()
	got, err := Read("f", strings.NewReader(text))
	require.NoError(t, err, text)
	return got
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{
		clean, wide, zipped(wide), "\uFEFF" + clean, "```csv\n" + clean + "```\n",
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, ",", "\t"), "sep=^\n" + strings.ReplaceAll(clean, ",", "^"),
		"Jobs, by \"start\n\n# a comment\n" + clean + ",,,\n\n# another, one\nsubmitted,duration,name,user\n",
		"User;Job Name;Run time (s);Submit Time\nada; \"zoë\" ;1.234,5;13.03.2025 15:04:05\n",
		"createdAt,duration_ms,job,owner\n1741878245000,1234500,zoë,ada\n",
		"start,end,name,user\n1741878245,1741879479.5,zoë,ada\n",
		"date,time,duration,name,user\n2025-03-13,15:04:05,20:34.5,zoë,ada\n",
		"date,start,end,name,user\n2025-03-13,15:04:05,15:24:39.5,zoë,ada\n",
	} {
		got := read(t, text)
		assert.Equal(t, []Task{{Submitted: moment, Duration: 1234500 * time.Millisecond, Name: "zoë", User: "ada"}}, got.Tasks, text)
		assert.Empty(t, got.Skipped, text)
	}
}

func TestSpellingsOfATime(t *testing.T) {
	for _, cell := range []string{
		"2025-03-13 15:04:05", "2025-03-13t16:04:05+0100", "2025/3/13 15:04:05 UTC", "3/13/25 3:04:05 PM", "13/03/2025 15:04:05",
		"Thu, 13 Mar 2025 15:04:05 GMT", "Thu Mar 13 08:04:05 PDT 2025", "March 13th, 2025 at 3:04:05 p.m.", "13-Mar-25 15:04:05",
		"2025-03-13 10:04:05 -0500 EST", "20250313T150405Z", "20250313150405", "1741878245", "1741878245000000000", "1.741878245E+09",
	} {
		assert.Equal(t, moment, read(t, "submitted|duration\n"+cell+"|1").Tasks[0].Submitted, cell)
	}
	assert.Equal(t, moment, read(t, "submitted_days,duration\n45729.62783565,1").Tasks[0].Submitted)
	assert.Equal(t, int64(90), read(t, "submitted_min,duration\n1.5,1").Tasks[0].Submitted.Unix())
}

func TestSpellingsOfARunTime(t *testing.T) {
	for _, cell := range []string{"93784", "93 784", "93,784.0", "26:03:04", "1-02:03:04", "1 day, 2:03:04", "26h3m4s", "P1DT2H3M4S"} {
		assert.Equal(t, 93784*time.Second, read(t, "submitted|duration\n0|"+cell).Tasks[0].Duration, cell)
	}
}

func TestOneRowSettlesTheOthers(t *testing.T) {
	first := func(rows string) Task { return read(t, "submitted;duration\n"+rows).Tasks[0] }
	assert.Equal(t, time.February, first("01/02/2024;1\n13/02/2024;1").Submitted.Month())
	assert.Equal(t, time.January, first("01/02/2024;1\n02/13/2024;1").Submitted.Month())
	assert.Equal(t, 1234*time.Second, first("0;1.234\n1;2,5").Duration)
	assert.Equal(t, 1234*time.Millisecond, first("0;1.234\n1;2.5").Duration)
	assert.Equal(t, 90*time.Second, first("0;01:30\n1;01:00:00").Duration)
}

func TestRefusalsNameTheCause(t *testing.T) {
	const head = "submitted,duration\n"
	for _, c := range [][2]string{
		{" \n", "empty"},
		{head, "holds no tasks"},
		{"a,b\n1,2", "needs a header"},
		{"submitted,name\n1,2", "gives the run time"},
		{"submitted,duration,Duration\n1,2,3", "two columns"},
		{head + "01/02/2024,1", `line 2: the date "01/02/2024" is ambiguous`},
		{head + "13/02/2024,1\n02/13/2024,1", "different orders"},
		{head + `0,"1,234"`, `"1,234" is ambiguous`},
		{head + "0,01:30", "duration_mmss"},
		{head + "45729.5,1", "submitted_days"},
		{head + "0,-1", "(negative run time: 1); see line 2"},
		{head + "0,\"1\n1,2\n", `line 2: column "duration" holds "\"1"`},
		{"       JobID              Submit    Elapsed \n------------ ------------------- ---------- \n7 2025-03-13T15:04:05 00:01:00 \n", "fixed-width"},
		{"JobID JobName Partition State \n----- ------- --------- ----- \n7     fit     main      FAILED \n", "run sacct with --parsable2"},
		{"7 2025-03-13T15:04:05 00:01:00 \n", "--parsable2"},
		{"s\x00u\x00b\x00", "save the text as UTF-8"},
		{"PK\x03\x04\x14\x00\x06\x00\x08", "workbook"},
		{zipped(clean)[:30], "cut short"},
		{apiJob[:50], "cut short"},
		{"{\"a\":1}\n{\n\"a\":1,}\n", "damaged at line 3"},
		{`{"workflow_runs":[{"id":1}]}`, "no GitHub Actions jobs"},
		{strings.Repeat("[", 100) + "{}" + strings.Repeat("]", 100), "nested"},
		{head + strings.Repeat("0,1\n", MaxRows+1), "more than 2000000 rows"},
		{strings.Repeat(zipped(strings.Repeat("x", 1<<20)), MaxBytes>>20+1), "more than 256 MiB"},
	} {
		_, err := Read("f", strings.NewReader(c[0]))
		assert.ErrorContains(t, err, c[1])
	}
}

func TestSlurmAccounting(t *testing.T) {
	got := read(t, `JobID|JobName|User|Submit|Start|End|Elapsed|AllocCPUS|ReqMem
7|fit|ada|2025-03-13T15:04:05|2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|2Gc
7.batch|batch||2025-03-13T15:05:00|2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|
7|fit|ada|2025-03-13T15:04:05|2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|2Gc
8|fit|ada|2025-03-13T15:04:05|None|2025-03-13T15:06:00|00:00:00|4|2G
9|fit|ada|2025-03-13T15:04:05|2025-03-13T15:05:00|Unknown|00:09:00|4|2G
9.0|step||2025-03-13T15:05:00|2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|
10|a|b|ada|2025-03-13T15:04:05|2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|8G
11|fit|ada||2025-03-13T15:05:00|2025-03-13T15:06:00|00:01:00|4|2G
`)
	size := model.Resources{CPUs: 4 * model.Core, Memory: 8 * model.GiB}
	assert.Equal(t, []Task{{moment, time.Minute, "fit", "ada", size}, {moment, time.Minute, "a|b", "ada", size}}, got.Tasks)
	assert.Equal(t, map[string]int{
		"part of another job": 2, "repeated job id": 1, "never started": 1, "not finished": 1, "no submit time": 1,
	}, got.Skipped)
	assert.Equal(t, []string{"times without a zone are read as UTC"}, got.Notes)
}

func TestRowsAreSortedStablyAndMayRepeat(t *testing.T) {
	var names string
	for _, task := range read(t, "submitted,duration,name\n9,1,z\n9,1,z\n0,1,b\n0,1,a").Tasks {
		names += task.Name
	}
	assert.Equal(t, "bazz", names)
}

func TestStandardWorkloadFormat(t *testing.T) {
	got := read(t, swf)
	assert.Equal(t, FormatSWF, got.Format)
	assert.Equal(t, []Task{
		{moment, 90 * time.Second, "u7-e3", "u7", model.Resources{CPUs: 4 * model.Core}},
		{moment.Add(time.Minute), 0, "", "", model.Resources{CPUs: 2 * model.Core}},
	}, got.Tasks)
	assert.Equal(t, map[string]int{"part of another job": 1, "repeated job id": 1, "never started": 1}, got.Skipped)
}

func TestGitHubJobs(t *testing.T) {
	want := []Task{
		{Submitted: moment, Duration: time.Minute, Name: "build", User: "o/r"},
		{Submitted: moment.Add(time.Minute), Duration: 30 * time.Second, Name: "test"},
	}
	for _, shape := range []string{
		`{"total_count":2,"jobs":[%s,%s]}`, `{"jobs":[%s]}{"jobs":[%s]}`, `[{"jobs":[%s]},{"jobs":[%s]}]`, "[%s,%s]", "// saved\n%s\n%s\n",
	} {
		got := read(t, fmt.Sprintf(shape, apiJob, ghJob))
		assert.Equal(t, want, got.Tasks, shape)
		assert.Empty(t, got.Skipped, shape)
	}
	got := read(t, strings.ReplaceAll(apiJob+apiJob+`
		{"conclusion":"skipped","started_at":@,"completed_at":@}
		{"conclusion":"cancelled","steps":[],"started_at":@,"completed_at":@}
		{"startedAt":@,"completedAt":"0001-01-01T00:00:00Z"}
		{"created_at":"2025-03-14T00:00:00Z","started_at":@,"completed_at":@}`, "@", `"2025-03-13T15:05:00Z"`))
	assert.Equal(t, map[string]int{"repeated job id": 1, "never started": 2, "not finished": 1, "copied from an earlier attempt": 1}, got.Skipped)
}

func TestWrittenTasksReadBackUnchanged(t *testing.T) {
	text := rapid.OneOf(rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\x00") }),
		rapid.StringOf(rapid.RuneFrom([]rune("='\"+-@ \t\r\n,;#1a")))).
		Filter(func(s string) bool { return !strings.Contains(s, "\r\n") })
	task := rapid.Custom(func(t *rapid.T) Task {
		return Task{
			Submitted: time.Unix(0, rapid.Int64Range(0, 4e18).Draw(t, "submitted")).UTC(),
			Duration:  time.Duration(rapid.Int64Range(0, int64(MaxDuration)).Draw(t, "duration")),
			Name:      text.Draw(t, "name"), User: text.Draw(t, "user"),
			Resources: model.Resources{
				CPUs: model.CPU(rapid.Int64Range(0, 1e6).Draw(t, "cpus")), Memory: model.Bytes(rapid.Int64Range(0, 1e13).Draw(t, "memory")),
			},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		tasks := rapid.SliceOfN(task, 1, 5).Draw(t, "tasks")
		slices.SortStableFunc(tasks, bySubmitted)
		var out bytes.Buffer
		require.NoError(t, Write(&out, tasks))
		got, err := Read("f", &out)
		require.NoError(t, err)
		require.Equal(t, tasks, got.Tasks)
	})
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"=A1": "'=A1", "-x": "'-x", "@x": "'@x", "007": "'007", "\t=A1": "\"'\t=A1\"", "a;=A1": `"a;=A1"`, "'tis": "'tis", "build": "build",
	} {
		assert.Equal(t, want, textCell(text))
	}
}

func TestTheSampleIsWhatItsGeneratorWrites(t *testing.T) {
	stored, err := os.ReadFile(sample)
	require.NoError(t, err)
	generated, err := exec.CommandContext(t.Context(), "go", "run", "../../../testdata/traces/generate.go").Output()
	require.NoError(t, err)
	assert.Equal(t, string(generated), string(stored))
	assert.Len(t, read(t, string(stored)).Tasks, bytes.Count(stored, []byte("\n"))-2)
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{clean, swf, apiJob, ghJob, "id;start;end;elapsed;cpus;mem\n1;13/3/25 3:04 pm;;1-02:03:04;0,5;2Gc\n2;9;12;;;"} {
		f.Add(seed)
	}
	long := strings.Repeat("x", 5000)
	for _, seed := range []string{long + ",b\n1,2", "submit,duration\n" + long + ",1", "submit,duration," + long + "\n1,2,3", `{"jobs": [{"id": ` + strings.Repeat("9", 5000) + `}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Read("f", strings.NewReader(text))
		if err != nil {
			require.Regexp(t, "^f: .", err.Error())
			require.Less(t, len(err.Error()), 2000)
			return
		}
		require.NotEmpty(t, got.Tasks)
		require.Less(t, len(strings.Join(got.Notes, "")), 4000)
		for _, task := range got.Tasks {
			require.True(t, 0 <= task.Duration && task.Duration <= MaxDuration, task.Duration)
			require.True(t, task.Resources.CPUs >= 0 && task.Resources.Memory >= 0, task.Resources)
		}
		require.True(t, slices.IsSortedFunc(got.Tasks, bySubmitted))
		var out bytes.Buffer
		require.NoError(t, Write(&out, got.Tasks))
		if bytes.ContainsAny(out.Bytes(), "\x00\x1a\r") { // no longer text, or a line end that is read as \n
			return
		}
		again, err := Read("written", &out)
		require.NoError(t, err)
		require.Equal(t, got.Tasks, again.Tasks)
	})
}

func BenchmarkRead(b *testing.B) {
	data, err := os.ReadFile(sample)
	require.NoError(b, err)
	data = bytes.Repeat(data, 16)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, err := Read("sample", bytes.NewReader(data))
		require.NoError(b, err)
	}
}
