"""Files laid out as real loggers, portals and databases export them."""

import pytest

from tests.formats.reading import error_of, read, readings_of

DAYS = ["2026-03-16", "2026-03-17"]
HOURS = ["2026-03-16T08:00", "2026-03-16T09:00"]

# Each is a body, its options, and the columns of its series that matter.
EXPORTS = {
    "Campbell TOA5": (
        '"TOA5","mast","CR1000X","4471","CR1000X.Std.06","CPU:mast.CR1X","3310","Hourly"\r\n'
        '"TIMESTAMP","RECORD","BattV_Min","Rain_Tot"\r\n"TS","RN","Volts","millimetres"\r\n"","","Min","Tot"\r\n'
        '"2026-03-16 08:00:00",41,12.9,"NAN"\r\n"2026-03-16 09:00:00",42,12.8,0.2\r\n',
        "",
        {"0": {"time": HOURS, "BattV_Min": [12.9, 12.8], "Rain_Tot": [None, 0.2]}},
    ),
    "long units under another name for the time": (
        "Datum Zeit;Temperatur\nTT.MM.JJJJ hh:mm;Grad Celsius\n16.03.2026 08:00;4,5\n16.03.2026 09:00;5\n",
        "",
        {"0": {"time": HOURS, "Temperatur": [4.5, 5]}},
    ),
    "names that only their second row tells apart": (
        "Date,Temp,Temp\n,Min,Max\n2026-03-16,1,7\n2026-03-17,2,9\n",
        "",
        {"0": {"Temp_Min": [1, 2], "Temp_Max": [7, 9]}},
    ),
    "yfinance": (
        "Price,Close,Volume\nTicker,ACME,ACME\nDate,,\n2026-03-16,10.5,300\n2026-03-17,11,200\n",
        "",
        {"0": {"time": DAYS, "Close": [10.5, 11], "Volume": [300, 200]}},
    ),
    "yfinance by ticker": (
        "Ticker,ACME,ACME\nPrice,Close,Volume\nDate,,\n2026-03-16,10.5,300\n2026-03-17,11,200\n",
        "",
        {"0": {"Close": [10.5, 11]}},
    ),
    "yfinance with two tickers": (
        "Price,Close,Close,Low,Low\nTicker,A,B,A,B\nDate,,,,\n2026-03-16,1,2,3,4\n2026-03-17,5,6,7,8\n",
        "",
        {"0": {"Close_B": [2, 6], "Low_A": [3, 7]}},
    ),
    "HOBO": (
        '"Plot Title: weir"\n"#","Date Time, GMT+02:00","Temp, °C (LGR S/N: 77)","Stopped (LGR S/N: 77)",'
        '"End Of File (LGR S/N: 77)"\n1,03/16/26 10:00:00 AM,3.5,,\n2,03/16/26 11:00:00 AM,4.5,Logged,Logged\n',
        "tz=Asia/Tokyo",
        {"0": {"time": HOURS, "Temp, °C (LGR S/N: 77)": [3.5, 4.5]}},
    ),
    "FRED": ("observation_date,YIELD\n2026-03-16,.\n2026-03-17,4.1\n", "", {"0": {"YIELD": [None, 4.1]}}),
    "ENTSO-E": (
        '"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency"\n"16.03.2026 09:00 - 16.03.2026 10:00","n/e","EUR"\n'
        '"16.03.2026 10:00 - 16.03.2026 11:00","-4.1","EUR"\n',
        "",
        {"EUR": {"time": HOURS, "Day-ahead Price [EUR/MWh]": [None, -4.1]}},
    ),
    "ENTSO-E as the clocks go back": (
        "MTU (CET/CEST),Area,Sequence,Load\n25/10/2026 01:00:00 - 25/10/2026 02:00:00 (CEST),NL,Without,1\n"
        "25/10/2026 02:00:00 (CEST) - 25/10/2026 02:00:00 (CET),NL,Without,2\n"
        "25/10/2026 02:00:00 (CET) - 25/10/2026 03:00:00,NL,Without,3\n",
        "",
        {"NL": {"time": ["2026-10-24T23:00", "2026-10-25", "2026-10-25T01:00"], "Load": [1, 2, 3]}},
    ),
    "Octopus": (
        "Consumption (kWh), Start, End\n0.21, 2026-03-16T08:00:00+00:00, 2026-03-16T09:00:00+00:00\n"
        "0.35, 2026-03-16T09:00:00+00:00, 2026-03-16T10:00:00+00:00\n",
        "",
        {"0": {"time": HOURS, "Consumption (kWh)": [0.21, 0.35]}},
    ),
    "Green Button": (
        "Name,A Customer\nService,1\n\nTYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST\n"
        "Electric usage,2026-03-16,08:00,08:59,0.4,kWh,$0.12\nElectric usage,2026-03-16,09:00,09:59,0.5,kWh,$0.15\n",
        "",
        {"Electric usage": {"time": HOURS, "USAGE": [0.4, 0.5], "COST": [0.12, 0.15]}},
    ),
    "NASA POWER": (
        "-BEGIN HEADER-\nHourly data\nLocation: 6.6, -1.2\nThe value for missing data: -999\n-END HEADER-\n"
        "YEAR,MO,DY,HR,T2M\n2026,3,16,8,-999.0\n2026,3,16,9,27.5\n",
        "missing_values=-999",
        {"0": {"time": HOURS, "T2M": [None, 27.5]}},
    ),
    "NASA POWER by day of the year": ("YEAR,DOY,T2M\n2026,75,1\n2026,76,2\n", "", {"0": {"time": DAYS}}),
    "NOAA GHCN": (
        '"STATION","NAME","DATE","PRCP","PRCP_ATTRIBUTES"\n"US1","ELM, OH US","2026-03-16","0.5",",,N"\n'
        '"US1","ELM, OH US","2026-03-17","0","T,,N"\n"US2","OAK, OH US","2026-03-16","1",",,N"\n',
        "",
        {"US1": {"time": DAYS, "PRCP": [0.5, 0]}, "US2": {"PRCP": [1]}},
    ),
    "KNMI": (
        "BRON: elders, NL\nTG = temperatuur (in 0.1 graden), gemiddeld; mean\n\n# STN,YYYYMMDD,   TG,   RH\n\n"
        "  915,20260316,   71,     \n  915,20260317,   -4,   12\n",
        "",
        {"0": {"time": DAYS, "TG": [71, -4], "RH": [None, 12]}},
    ),
    "KNMI by the hour": (
        "# STN,YYYYMMDD,HH,T\n#\n915,20260316,9,71\n915,20260316,10,75\n915,20260316,24,30\n",
        "",
        {"0": {"time": [*HOURS, "2026-03-16T23:00"], "T": [71, 75, 30]}},
    ),
    "a buoy": (
        "#YY,MM,DD,hh,mm,WSPD\n#yr,mo,dy,hr,mn,m/s\n2026,03,16,08,00,5\n",
        "",
        {"0": {"time": HOURS[:1], "WSPD": [5]}},
    ),
    "DWD": (
        "STATIONS_ID;MESS_DATUM;TT_TU;eor\n   44;2026031608;   2.5;eor\n   44;2026031609;  -999;eor\n",
        "missing_values=-999",
        {"eor": {"time": HOURS, "TT_TU": [2.5, None]}},
    ),
    "Home Assistant": (
        "entity_id,state,last_changed\ncover.gate,open,2026-03-16T08:00:00.000Z\n"
        "cover.gate,closed,2026-03-16T09:00:00.000Z\nlight.hall,unavailable,2026-03-16T08:00:00.000Z\n"
        "light.hall,on,2026-03-16T09:00:00.000Z\nsensor.loft,7.5,2026-03-16T08:00:00.000Z\n",
        "",
        {"cover.gate": {"state": [1, 0]}, "light.hall": {"state": [None, 1]}, "sensor.loft": {"state": [7.5]}},
    ),
    "InfluxDB": (
        "#group,false,false,true,true,false,false,true,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,_result,,,,,,,,\n,result,table,_start,_stop,_time,_value,_field,_measurement,host\n"
        + "".join(
            f",,{table},2026-03-16T00:00:00Z,2026-03-17T00:00:00Z,{hour}:00Z,{table + 1},{field},mem,web\n"
            for table, field in enumerate(["free", "used"])
            for hour in HOURS
        ),
        "",
        {"free": {"time": HOURS, "_value": [1, 1]}, "used": {"_value": [2, 2]}},
    ),
    "PI": (
        "Tag,Timestamp,Value,Status,Questionable\nFIC101.PV,16-Mar-26 08:00:00,3.5,Good,False\n"
        "FIC101.PV,16-Mar-26 09:00:00,I/O Timeout,Bad,True\n",
        "missing_values=i/o timeout,Shutdown",
        {"FIC101.PV": {"time": HOURS, "Value": [3.5, None]}},
    ),
    "JHU": (
        "Province/State,Country/Region,Lat,Long,3/16/26,3/17/26\n,Andorra,42.5,1.5,1,2\nYukon,Canada,64.3,-135,3,\n",
        "",
        {"Andorra": {"time": DAYS, "value": [1, 2]}, "Canada": {"value": [3, None]}},
    ),
    "World Bank": (
        '"Data Source","Indicators",\n\n"Last Updated Date","2026-01-28",\n\n'
        '"Country Name","Country Code","Indicator Name","2023","2024","2025",\n'
        '"Aruba","ABW","Population","1","2","..",\n"Chad","TCD","Population","4","5","6",\n',
        "",
        {"ABW": {"time": ["2023-01-01", "2024-01-01", "2025-01-01"], "value": [1, 2, None]}, "TCD": {}},
    ),
    "months across, and numbered rows": (
        "sku;2026-01;2026-02\n101;1,5;2\n102;3;4\n",
        "",
        {"101": {"time": ["2026-01-01", "2026-02-01"], "value": [1.5, 2]}, "102": {}},
    ),
}


@pytest.mark.parametrize("name", ["Campbell TOA5", "yfinance", "yfinance with two tickers", "NASA POWER", "JHU"])
def test_a_spreadsheet_may_pad_every_line(name):
    body, query, _ = EXPORTS[name]
    assert read("".join(f"{line},,\n" for line in body.splitlines()), query) == read(body, query)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export(name):
    body, query, expected = EXPORTS[name]
    result = read(body, query)
    assert list(result) == list(expected)
    assert {key: {column: result[key][column] for column in expected[key]} for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "ignored"),
    [
        ("NOAA GHCN", ("NAME", "PRCP_ATTRIBUTES")),
        ("Octopus", ("End",)),
        ("PI", ("Status", "Questionable")),
        ("JHU", ("Province/State", "Lat", "Long")),
        ("yfinance", ()),
    ],
)
def test_what_is_left_out_is_named(name, ignored):
    assert readings_of(*EXPORTS[name][:2]).ignored == ignored


def test_rows_of_a_wide_table_are_not_combined_unasked():
    body = "shop,item,2026-03-16,2026-03-17\na,x,1,2\na,y,3,4\nb,x,5,6\n"
    assert error_of(body).option == "id_column"
    assert list(read(body, "id_column=shop,item")) == ["a/x", "a/y", "b/x"]
    assert read(body, "id_column=shop")["a"]["value"] == [1, 3, 2, 4]


def test_a_bad_cell_of_a_wide_table_is_named_by_its_row():
    error = error_of("shop,2026-03-16,2026-03-17\na,1,2\nb,3,lots\n")
    assert (error.series, error.row, "'lots'" in str(error)) == ("b", 2, True)


def test_columns_named_by_years_beside_a_time_column_are_values():
    assert read("date,2024,2025\n2026-03-16,1,2\n") == {"0": {"time": DAYS[:1], "2024": [1], "2025": [2]}}
