import pytest

from mmevent import InputError, open_events
from mmevent.io.formats import text
from tests.helpers import as_rows

ROWS = [[1000, 30, 13, 0], [1780, 15, 5, 1], [2_500_000, 8, 25, 0]]
CLEAN = '0.001 30 13 0\n0.00178 15 5 1\n2.5 8 25 0\n'


@pytest.mark.parametrize(
    'content',
    [
        CLEAN,
        CLEAN.replace('\n', '\r\n'),
        CLEAN.replace('\n', '\r'),
        '\ufeff' + CLEAN.strip(),
        *(CLEAN.replace(' ', separator) for separator in (',', ', ', ';', '\t', '   ', ' | ')),
        *(CLEAN.replace(' ', separator).replace('.', ',') for separator in (';', '\t', ' ')),
        '\n\n' + CLEAN.replace('\n', '\n \n'),
        'Recording 3, left camera\n\n# t x y p\n' + CLEAN,
        ',,,\nTime,X,Y,Polarity,\n' + CLEAN.replace(' ', ',').replace('\n', ',\n,,,,\n'),
        '"t","x","y","p"\n"0,001","30","13","0"\n"0,00178","15","5","1"\n"2,5","8","25","0"\n',
        '1000 30 13 -1\n1780 15 5 +1\n2500000 8 25 -1\n',
        '1.0e+03 3.0e+01 1.3e+01 0\n1.78e+03 15 5 1\n2.5e+06 8 25 0\n',
        '%geometry:40,30\n30,13,0,1000\n15,5,1,1780\n8,25,0,2500000\n',
        '40 30\n' + CLEAN,
        ''.join(chr(ord(letter) + 0xFEE0) if letter > ' ' else letter for letter in CLEAN),  # Full-width digits.
        't (\N{MICRO SIGN}s),x,y,p\n1000.2,30,13,0\n1779.9,15,5,1\n2500000,8,25,0\n',
        ',x,y,timestamp,pol\n0,30,13,1000,False\n1,15,5,1780,TRUE\n2,8,25,2500000,false\n',
        'time [ms] x y p\n1 30 13 0\n1.78 15 5 1\n2500 8 25 0\n',
        'p;y;x;t_ns\n0;13;30;1000000\n1;5;15;1780000\n0;25;8;2500000000\n',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / 'a.csv').write_bytes(content.encode())
    file = open_events(tmp_path / 'a.csv')
    assert as_rows(file.read()).tolist() == ROWS
    assert file.width == (40 if '40' in content else None)


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (CLEAN + '2.6 8 25', 'line 4'),
        ('0.0005 1 1\n' + CLEAN, 'line 1'),
        ('0.0005 1 ? 1\n' + CLEAN, 'line 1'),
        (CLEAN.replace('15', 'nan'), 'line 2'),
        (CLEAN.replace('\n', ' 7\n'), 'header that names them'),
        ('#DIV/0! 1 1 1\n' + CLEAN, 'line 1'),
        (CLEAN + '#N/A 1 1 1\n', 'line 4'),
        ('1 2 3 4\n5 6 7 8\n', 'polarity'),
        ('Dear diary\n', 'no rows of numbers'),
        (CLEAN.encode('utf-16').decode('latin-1'), 'UTF-8'),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / 'a.txt').write_bytes(content.encode('latin-1'))
    with pytest.raises(InputError, match=f'a.txt.*{message}'):
        open_events(tmp_path / 'a.txt')


def test_the_unit_and_the_order_hold_for_all_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, 'BLOCK_LINES', 1)
    (tmp_path / 'a.txt').write_text('0.5 3 4 1\n0.75 2 4 1\n1 1 1 0\n2 5 5 0\n')
    assert open_events(tmp_path / 'a.txt').read().t.tolist() == [500_000, 750_000, 1_000_000, 2_000_000]
