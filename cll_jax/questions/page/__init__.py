"""The labelling page, from the file upwards.

`sheet` keeps the answers on disk, `dealer` gives each person questions, and `display` says how a
row looks. `app` puts them behind HTTP for the files in `static/`, and `server` runs it all.
"""
