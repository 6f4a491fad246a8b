// Package report writes a simulation's findings as one HTML page, which has no scripts and loads nothing. Fill a
// [Page] with the findings and their formatted tables, and pass it to [Write], which draws the charts.
package report
