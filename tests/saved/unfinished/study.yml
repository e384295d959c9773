data: visits.csv
columns: {id: id, time: time, event_time: event_time, event: event}
markers: [y]
