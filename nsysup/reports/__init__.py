"""Reading what nsys wrote: headers, exports and summaries."""
